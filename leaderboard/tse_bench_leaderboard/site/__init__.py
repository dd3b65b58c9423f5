"""Static HTML pages, which work from disk and make no requests to other hosts."""

from .building import write_site
from .listening.page import write_listening_page

__all__ = ["write_listening_page", "write_site"]
