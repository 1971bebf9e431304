import pytest

from triton_rag.errors import InvalidRequest
from triton_rag.protocol.call import one_row


@pytest.mark.parametrize(("name", "highest"), [("seed", 2**64 - 1), ("max_tokens", 2**31 - 1)])
def test_a_number_that_triton_would_answer_with_500_is_never_sent(name, highest):
    assert one_row(**{name: highest})[name].data == [highest]
    with pytest.raises(InvalidRequest, match=f"{name} has a value that does not fit"):
        one_row(**{name: highest + 1})
