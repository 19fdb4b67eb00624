from tests.plots.conftest import file  # noqa: F401
