import pytest

from triton_rag.ingest.sources.addresses import parse_source, recorded_source


@pytest.mark.parametrize(
    ("typed", "recorded"),
    [
        ("/srv/my docs/a@b:c", "file:///srv/my%20docs/a%40b%3Ac"),
        ("s3://bucket", "s3://bucket"),
        ("rclone:company:", "rclone:company:"),
        ("rclone:my drive:HR/a:b #1/", "rclone:my drive:HR/a:b #1"),
        ("rclone:nas:/srv//docs", "rclone:nas:/srv/docs"),
        ("S3://bucket/a b/#1/", "s3://bucket/a b/#1"),
        ("file:///srv/docs.git", "git+file:///srv/docs.git"),
        ("https://token@example.invalid/docs.git/#v1", "git+https://example.invalid/docs.git#v1"),
        ("git+https://a:p@ss@example.invalid/docs#:a/b/", "git+https://example.invalid/docs#:a/b"),
        ("ssh://git:password@example.invalid:22/docs", "git+ssh://git@example.invalid:22/docs"),
        ("git@example.invalid:team/docs.git#main:a", "git+git@example.invalid:team/docs.git#main:a"),
    ],
)
def test_a_source_is_recorded_without_credentials_and_reads_back(typed, recorded):
    source = parse_source(typed)
    assert source.uri == recorded
    assert recorded_source(recorded) == parse_source(str(source)) == source
