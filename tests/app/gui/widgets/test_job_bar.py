from app.gui.widgets.job_bar import RemainingTimeEstimator


def test_remaining_time_uses_rate_of_current_stage():
    estimator = RemainingTimeEstimator()
    assert estimator.update_estimate("Reading", 0, 10, now=0) == ""
    assert estimator.update_estimate("Reading", 2, 10, now=4) == "about 16 s left"
    assert estimator.update_estimate("Scanning", 100, 40_150, now=5) == ""
    assert estimator.update_estimate("Scanning", 150, 40_150, now=15) == "about 2 h 13 min left"
