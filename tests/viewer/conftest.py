from viewer.steps import browser, page, viewer

__all__ = ["browser", "page", "viewer"]
