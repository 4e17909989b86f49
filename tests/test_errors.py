"""Errors cross between processes."""

import pickle

import pytest
from tblib import pickling_support

from polars_id3.errors import FileError, ID3Error, MissingExtraError


@pytest.mark.parametrize("kind", [ID3Error, FileError, MissingExtraError])
def test_errors_survive_pickling(kind):
    error = kind("the cause")
    rebuild, arguments, *_ = pickling_support.pickle_exception(error)  # as Dask sends them
    for copy in (pickle.loads(pickle.dumps(error)), rebuild(*arguments)):
        assert (type(copy), str(copy), isinstance(copy, ValueError)) == (kind, "the cause", True)
