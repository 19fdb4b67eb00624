"""The measures and limits of the texture kernel, for code that must not wait for numba to load."""

MEASURES = (
    "mean", "variance", "homogeneity", "contrast", "dissimilarity", "entropy", "asm", "correlation"
)  # fmt: skip
MAX_LEVELS = 256
MAX_WINDOW = 13
