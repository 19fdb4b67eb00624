"""Errors in the shape that the service sends them."""

STATUSES = {
    400: "INVALID_ARGUMENT",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}
OUT_OF_MEMORY = "User memory limit exceeded."
TOO_MANY_REQUESTS = (
    "Too Many Requests: Request was rejected because the request rate or concurrency limit "
    "was exceeded."
)
NO_BILLING = "The billing account for the owning project is disabled in state absent"


class ServiceError(Exception):
    """A refusal, which the client raises as `EEException(message)`."""

    def __init__(self, message: str, code: int = 400):
        super().__init__(message)
        self.message = message
        self.code = code

    def payload(self) -> dict:
        error = {"code": self.code, "status": STATUSES[self.code], "message": self.message}
        return {"error": error}


class ArgumentError(ServiceError):
    """A refusal by one algorithm; the evaluator puts the algorithm's name in front."""


def unimplemented(what: str) -> ServiceError:
    """Refuse something that the real service may well accept."""
    return ServiceError(f"The stand-in does not implement {what}.")
