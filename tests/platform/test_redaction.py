import pytest

from medsweep.redaction import redacted


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("redis://:hunter2@host:6379/1", "redis://:***@host:6379/1"),
        ("at postgresql://me:p@ss/w:rd@db/mlflow, twice", "at postgresql://me:***@db/mlflow, twice"),
        ("https://ghp_token@example.org/repo.git", "https://***@example.org/repo.git"),
        ("redis://host/0?password=hunter2&db=1", "redis://host/0?password=***&db=1"),
        ("key from-the-environment refused", "key *** refused"),
        ("AUTH in/a uri failed", "AUTH *** failed"),
        ("models:/dgpvae-hirid@champion s3://bucket/key ssh://git@host/repo", None),
    ],
)
def test_secrets_go_and_all_else_stays(monkeypatch, text, expected):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "from-the-environment")
    monkeypatch.setenv("MEDSWEEP_REDIS_URL", "redis://:in%2Fa%20uri@host")
    assert redacted(text) == (expected or text)
