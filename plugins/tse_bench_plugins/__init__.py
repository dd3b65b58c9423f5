"""The built-in plugins: one package for each kind, whose `__init__.py` registers them without importing torch."""

from .enhancers import register_enhancers
from .extractors import register_extractors
from .generators import register_generators
from .groundings import register_groundings
from .judges import register_judges
from .metrics import register_metrics
from .model_sets import register_downloads, register_models, register_panels
from .runtime import register_contexts, register_devices
from .selectors import register_selectors
from .separators import register_separators
from .systems import register_systems
from .training import register_commands
from .views import register_views

__all__ = [
    "register_commands",
    "register_contexts",
    "register_devices",
    "register_downloads",
    "register_enhancers",
    "register_extractors",
    "register_generators",
    "register_groundings",
    "register_judges",
    "register_metrics",
    "register_models",
    "register_panels",
    "register_selectors",
    "register_separators",
    "register_systems",
    "register_views",
]
