"""Gives the report of `gateway usage`, and the same period by day for the plot."""

from collections.abc import Mapping

from gateway.core.jsontext import Json
from gateway.endpoints.about import read_usage
from gateway.policy.usage_report import GROUPS
from gateway.proxy.runtime import Setup


async def describe_usage(setup: Setup, given: Mapping[str, str]) -> Json:
    """`given` holds the command's options: `by`, and `since` and `until` or else `month`."""
    query, report = await read_usage(setup, given)
    _, days = await read_usage(setup, {**given, "by": "day"})
    asked = {"groups": GROUPS, "by": query.by, "since": str(query.since), "until": str(query.until)}
    return {**asked, "rows": report.rows, "total": report.total, "days": days.rows}
