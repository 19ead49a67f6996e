import os
import tempfile

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# Tests never touch the user's kernel cache.
_cache = tempfile.TemporaryDirectory(prefix="symdiff-tests-")
os.environ.setdefault("SYMDIFF_CACHE_DIR", _cache.name)
