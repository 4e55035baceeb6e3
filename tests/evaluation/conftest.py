import pytest

from endcap import notebook


@pytest.fixture(scope="session")
def comparison(small_shop):
    """A tuned model, a poor one and best sellers."""
    grid, settings = {"als.factors": [2, 12]}, {"iterations": 4, "poor.factors": 1}
    return notebook.evaluate(*small_shop, models=["poor=als", "als"], grid=grid | {"poor.seed": [0]}, settings=settings)
