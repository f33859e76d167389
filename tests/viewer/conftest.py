from viewer.steps import browser, page, viewer, window

__all__ = ["browser", "page", "viewer", "window"]
