"""Behind a company's CA, everything that chat can reach is reached by the rest too."""

import ssl

import pytest
import trustme

from chameleon_adapter import Wikipedia
from tests.server import Server
from tot import ModelError, find_model
from tot.models.openai import connection
from tot.problems.datasets import DataSet, File, fetch


@pytest.mark.parametrize("is_trusted", [True, False])
async def test_listing_search_and_downloads_trust_the_system(
    is_trusted, tmp_path, monkeypatch, request
):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    (authority if is_trusted else trustme.CA()).cert_pem.write_to_path(store := tmp_path / "ca.pem")
    system = ssl.get_default_verify_paths()._replace(openssl_cafile=str(store), openssl_capath="")
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: system)
    # Older versions of httpx2 leave finding the system's store to OpenSSL.
    monkeypatch.setattr(
        ssl.SSLContext, "set_default_verify_paths", lambda tls: tls.load_verify_locations(store)
    )
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    connection._certificates.cache_clear()
    request.addfinalizer(connection._certificates.cache_clear)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    file = File(path="list", sources=["models"], sha256="")
    data_set = DataSet(name="any", holds="", credit="", licence="", files=[file])

    # Each is given a list of models, and what it says of that shows that it got through.
    with Server(tls=tls) as server:
        server.models = []
        with pytest.raises(Exception, match="lists no model" if is_trusted else "CERTIFICATE"):
            await find_model(base_url=server.url)
        with pytest.raises(ModelError, match="without a list" if is_trusted else "be reached"):
            await Wikipedia(f"{server.url}/models").search("otter")
        with pytest.raises(ModelError, match="pinned hash" if is_trusted else "CERTIFICATE"):
            list(fetch(data_set, tmp_path, server.url))
