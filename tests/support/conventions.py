"""scikit-learn's checks of an estimator, as one test: most take less time than pytest needs to report a test."""

import traceback

import pytest
from sklearn.utils.estimator_checks import check_estimator


def each_estimator(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=lambda estimator: "".join(repr(estimator).split()))


def assert_follows_conventions(estimator, expected_failed_checks=None):
    results = check_estimator(estimator, expected_failed_checks=expected_failed_checks, on_skip=None, on_fail=None)
    failed = [each for each in results if each["status"] == "failed"]
    assert not failed, "\n".join(
        f"{each['check_name']}\n{''.join(traceback.format_exception(each['exception']))}" for each in failed
    )
    assert any(each["status"] == "passed" for each in results)
