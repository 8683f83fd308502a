from app.workflows.inference import predictor_cache
from app.workflows.inference.predictor_cache import PredictorCache
from detector.config.model import OREFSDET


def test_predictor_cache_reuses_predictors_until_closed(project, cpu_runtime, monkeypatch):
    monkeypatch.setattr(predictor_cache, "Predictor", lambda model, runtime: object())
    cache = PredictorCache(project)
    predictor = cache.get_predictor(None, OREFSDET, cpu_runtime)
    explainer = cache.get_explainer(None, None, cpu_runtime)
    assert cache.get_predictor(None, OREFSDET, cpu_runtime) is predictor
    assert cache.get_explainer(None, None, cpu_runtime) is explainer
    cache.close()
    assert cache.get_predictor(None, OREFSDET, cpu_runtime) is not predictor
    assert cache.get_explainer(None, None, cpu_runtime)[0] is not explainer[0]
