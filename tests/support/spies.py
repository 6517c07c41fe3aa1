"""Count the calls of a function, which still does its work."""

from unittest import mock


def spy(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))
