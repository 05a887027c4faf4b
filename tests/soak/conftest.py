from tests.live.conftest import shared_stage  # noqa: F401
