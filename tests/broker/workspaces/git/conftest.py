from tests.support.git import global_config  # noqa: F401
