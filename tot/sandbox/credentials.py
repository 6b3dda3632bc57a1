"""Finding the secrets in a project, so that no output carries them to a model."""

import re
from collections.abc import Iterable
from pathlib import Path

_SECRET_FILE = re.compile(
    r"""(?!.*[._-](?:example|sample|template|dist|pub)\b)
    (?: \.env(?:rc|[._-].*)? | .+\.(?:env|key|pem|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars)
      | .+\.tfstate.* | id_(?:rsa|dsa|ecdsa|ed25519).* | kubeconfig | \.dev\.vars | \.my\.cnf
      | \.(?:ssh|aws|azure|gnupg|kube|docker|netrc|pgpass|npmrc|pypirc|htpasswd|s3cfg|boto)
      | (?:.*[._-])?(?:secrets?|credentials?|passwords?|token|api[_-]?keys?|service[_-]?account)
        (?:(?:[._-].*)?\.(?:json|toml|ya?ml|ini|cfg|conf|txt|csv))?
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_CONFIG_FILE = re.compile(r"\.(?:json|toml|ya?ml|ini|cfg|conf|properties)$|setting|config|secret")
_TEST_FOLDER = re.compile(r"(?:^|/)(?:tests?|testing|testdata|test_data|fixtures)/")
_LONGEST_CONFIG = 100_000

_NAME = rb"""(?i:pass(?:w(?:or)?d)?|pwd|secret|token|(?:api|access|secret|private)[_-]?key)['"]?"""
_VALUE = rb"""(?![\d.]+\b)([^\s'"\\,;$<{(\[][^\s'"\\,;]{7,200})"""
_URL_PASSWORD = rb"""://[^\s/:@]*:([^\s'"\\/@${]{6,200})@"""
_API_KEY = rb"\b(?:sk-|[sr]k_live_|gh[opsu]_|github_pat_|glpat-|xox[abp]-|AIza|AKIA)[\w-]{16,}"


def is_secret(path: Path, name: str) -> bool:
    """Tell whether a file or folder is one for secrets. Those of the tests are taken as made up."""
    if not _SECRET_FILE.fullmatch(path.name) or _TEST_FOLDER.search(name):
        return False
    if path.is_dir() and not path.name.startswith("."):  # it may well be source
        return name == "secrets" and not (path / "__init__.py").exists()
    return True


def secrets_in(path: Path, name: str) -> list[bytes]:
    """Return the passwords and keys that a file of configuration or of secrets sets."""
    is_config = _CONFIG_FILE.search(path.name) and not _TEST_FOLDER.search(name)
    if not (is_config or _SECRET_FILE.fullmatch(path.name)):
        return []
    with path.open("rb") as file:
        content = file.read(_LONGEST_CONFIG)
    quote = rb"""['"]""" if path.suffix in (".py", ".js", ".ts") else rb"""['"]?"""
    named = _NAME + rb" *[=:] *" + quote + _VALUE
    return re.findall(named, content) + re.findall(_URL_PASSWORD, content)


def masked(output: bytes, secrets: Iterable[bytes]) -> bytes:
    """Hide these secrets, the ends of them that pytest leaves beside "...", and any API key."""
    choices = [_API_KEY]
    for secret in sorted(secrets, key=len, reverse=True):
        start, end = re.escape(secret[:4]), re.escape(secret[-4:])
        rest = rb"""[^\s'"\\]{,%d}""" % len(secret)
        choices += re.escape(secret), start + rest + rb"\.\.\.", rb"\.\.\." + rest + end
    return re.sub(b"|".join(choices), b"[secret]", output)
