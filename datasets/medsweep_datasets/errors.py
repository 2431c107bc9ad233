class InputError(ValueError):
    """Something the user can mend. Commands print it without a traceback and exit with status 2."""


def require_known_format(what: str, found: object, newest: int) -> None:
    """Refuse stored data that a later release wrote."""
    if not isinstance(found, int) or not 1 <= found <= newest:
        raise InputError(
            f"{what} has format version {found!r}, and this medsweep reads versions up to {newest}. "
            "Upgrade medsweep to open it."
        )
