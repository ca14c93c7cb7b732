"""Templates: read from a folder, and kept in service."""

from gateway.templating.catalogue import Catalogue, load
from gateway.templating.folder import SAMPLES, read_folder, with_edits
from gateway.templating.library import Library
from gateway.templating.previews import Preview, is_own_fault, preview, preview_files
from gateway.templating.template import Template

__all__ = [
    "SAMPLES",
    "Catalogue",
    "Library",
    "Preview",
    "Template",
    "is_own_fault",
    "load",
    "preview",
    "preview_files",
    "read_folder",
    "with_edits",
]
