"""Tells MLflow's refusals, which need a person, from its outages, which pass."""

import textwrap
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import ClientError, NoCredentialsError
from mlflow.exceptions import MlflowException
from requests import HTTPError, Response

from medsweep import settings
from medsweep.errors import StorageError, SweepError
from medsweep_datasets import InputError

TRACKER_ADVICE = (
    "Check MLFLOW_TRACKING_URI, and MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD if it has a login."
)
FORBIDDEN, NOT_FOUND, TOO_LARGE = 403, 404, 413

_TRANSIENT = (408, 429)  # and any from 500 on
_PASSING = (
    "INTERNAL_ERROR",
    "TEMPORARILY_UNAVAILABLE",
    "REQUEST_LIMIT_EXCEEDED",
    "RESOURCE_EXHAUSTED",
    "DEADLINE_EXCEEDED",
)
_LONGEST_CAUSE = 400  # a proxy's reply may be a whole page
ADVICE_BY_STATUS = {
    FORBIDDEN: "Your MLflow login needs EDIT permission on the sweep's experiment and registered model, and the right "
    "to create them. Deleting needs MANAGE. Ask their owner, or the server's administrator.",
    TOO_LARGE: "A proxy in front of MLflow limits the size of a request. Ask its administrator to raise the limit, "
    "which in nginx is client_max_body_size.",
}
# MLflow's client calls these internal errors.
_ADVICE_BY_TEXT = {
    "out-of-date database schema": "If a newer MLflow has migrated that database, run `pip install --upgrade mlflow` "
    "here instead.",
    "Invalid url": TRACKER_ADVICE,
    "CERTIFICATE_VERIFY_FAILED": "Set MLFLOW_TRACKING_SERVER_CERT_PATH to the certificate of the server's authority.",
    "response body was not in a valid JSON format": "Something other than MLflow answered, such as a login page. "
    "Check MLFLOW_TRACKING_URI, and MLFLOW_TRACKING_TOKEN if a proxy asks for a login.",
}
_FILES_ADVICE = (
    "This server has its clients write files themselves, so this machine needs access to the experiment's artifact "
    "location. On S3, that takes the AWS_* variables."
)


class SweepRefused(InputError):
    """The tracker will not take one sweep, though it may take others."""


def http_status(error: BaseException) -> int | None:
    """Of the reply that caused the error, or else of its code in MLflow. None if it has neither."""
    if isinstance(error, HTTPError) and error.response is not None:  # an artifact's upload
        return error.response.status_code
    if not isinstance(error, MlflowException):
        return None
    # The client calls a 413, or any JSON of a proxy's, an internal error. Only the frame that raised has the status.
    replies = [frame.f_locals.get("response") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return replies[-1].status_code if replies and isinstance(replies[-1], Response) else error.get_http_status_code()


def is_outage(error: Exception) -> bool:
    """Whether trying again may help, as it does not after a refusal."""
    if isinstance(error, InputError) or _is_denied_files(error) or any(text in str(error) for text in _ADVICE_BY_TEXT):
        return False
    if isinstance(error, MlflowException) and error.error_code not in _PASSING:
        return False
    status = http_status(error)
    return status is None or status in _TRANSIENT or status >= 500


def explained(error: Exception) -> str:
    """The cause, and what to do about it."""
    if isinstance(error, InputError):
        return str(error)
    advice = _FILES_ADVICE if _is_denied_files(error) else ADVICE_BY_STATUS.get(http_status(error) or 0)
    advice = next((remedy for text, remedy in _ADVICE_BY_TEXT.items() if text in str(error)), advice)
    cause = textwrap.shorten(str(error), _LONGEST_CAUSE, placeholder=" ...")
    return f"Cannot use MLflow at {settings.tracking_uri()}: {cause}\n{advice or TRACKER_ADVICE}"


@contextmanager
def reaching_mlflow() -> Iterator[None]:
    """For a command that has nothing to wait for: any failure of the tracker ends it, with a plain message."""
    try:
        yield
    except (InputError, SweepError):
        raise
    except Exception as error:  # each of MLflow's stores raises its own kinds
        raise SweepError(explained(error)) from None


@contextmanager
def unless_down() -> Iterator[None]:
    """Before training: a server's outage only ends the block, and any other failure is an InputError."""
    try:
        yield
    except (InputError, StorageError):
        raise
    except Exception as error:  # each of MLflow's stores raises its own kinds
        if not (settings.has_server() and is_outage(error)):
            raise InputError(explained(error)) from None


@contextmanager
def if_deletable() -> Iterator[None]:
    """For tidying up a duplicate: it may be gone already, and EDIT permission does not allow deleting."""
    try:
        yield
    except MlflowException as error:
        if http_status(error) not in (FORBIDDEN, NOT_FOUND):
            raise


def _is_denied_files(error: BaseException) -> bool:
    """Whether an artifact store that the client writes to directly has refused."""
    reply = error if isinstance(error, ClientError) else error.__context__  # boto3 wraps an upload's error
    if isinstance(reply, ClientError):
        return reply.response.get("ResponseMetadata", {}).get("HTTPStatusCode") in (401, 403, 404)
    return settings.has_server() and isinstance(error, PermissionError | NoCredentialsError)
