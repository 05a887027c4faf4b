from tests.cli.conftest import berth

__all__ = ["berth"]
