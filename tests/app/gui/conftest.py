from tests.support.gui_driver import driver  # noqa: F401
