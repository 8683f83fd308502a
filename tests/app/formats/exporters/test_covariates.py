from types import SimpleNamespace

import pytest

from app.domain.survey import DeploymentRecord
from app.ecology.covariates import select_covariates
from app.formats.exporters.covariates import CovariateColumns


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["-3", "0,456"], [-3, 0.456]),
        (["1.250", "0.5"], [1.25, 0.5]),
        (["1.250", "980"], ["1.250", "980"]),
        (["1,250", "0.5"], ["1,250", "0.5"]),
        (["007", "12"], ["007", "12"]),
    ],
)
def test_parse_values_converts_only_unambiguous_numeric_columns(texts, expected):
    records = [DeploymentRecord("a", covariates=frozendict(Slope=text)) for text in texts]
    analysis = SimpleNamespace(
        deployment_records=records, select_covariates=lambda flag: select_covariates(records, flag)
    )
    columns = CovariateColumns(analysis, (), is_exact=True)
    assert [columns.parse_values([record.covariates])[0] for record in records] == expected
