"""The `api` distiller behind a gateway whose certificate only the company vouches for."""

import os
import shutil
import ssl
import subprocess

import pytest
from helpers.distilling import PORT, Pipeline, by_model, echo
from rig.sandbox import Session
from rig.stub_api import StubApi


class Gateway(StubApi):
    def __init__(self, certificate):
        super().__init__(echo)
        self.certificate = certificate
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, certificate.with_suffix(".key"))
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)

    @property
    def url(self):
        return super().url.replace("http:", "https:")


def self_signed(path):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -addext subjectAltName=IP:127.0.0.1"
    where = ["-subj", f"/CN={path.stem}", "-out", path, "-keyout", path.with_suffix(".key")]
    subprocess.run([*request.split(), *where], check=True, capture_output=True)
    return path


@pytest.fixture
def gateway(tmp_path):
    with Gateway(self_signed(tmp_path / "company.pem")) as gateway:
        yield gateway


@pytest.mark.parametrize("relative", [False, True])
def test_a_sessions_extra_authorities_are_trusted(sandbox, gateway, relative):
    project = sandbox.project("shop", "api")
    shutil.copy(gateway.certificate, project.path)
    session = Session(project)
    session.env = {
        "ANTHROPIC_API_KEY": "dummy",
        "ANTHROPIC_BASE_URL": gateway.url,
        "NODE_EXTRA_CA_CERTS": "company.pem" if relative else str(gateway.certificate),
    }
    session.start()
    session.say(PORT)
    session.end()
    project.cmh("process", "--pending")
    assert by_model(Pipeline(project)) == [PORT]


@pytest.mark.parametrize("extra", ["other.pem", "other.key", "missing.pem"])
def test_they_never_take_the_place_of_the_usual_ones(pipeline, gateway, tmp_path, extra):
    self_signed(tmp_path / "other.pem")
    os.environ["NODE_EXTRA_CA_CERTS"] = str(tmp_path / extra)
    os.environ["SSL_CERT_FILE"] = str(gateway.certificate)
    pipeline.use_api(gateway)
    pipeline.tell(PORT)
    assert by_model(pipeline) == [PORT]


@pytest.mark.parametrize(
    ("variable", "file", "cause"),
    [
        ("NODE_EXTRA_CA_CERTS", "other.pem", "certificate is not trusted"),
        ("SSL_CERT_FILE", "missing.pem", "SSL_CERT_FILE"),
    ],
)
def test_an_untrusted_endpoint_is_sent_nothing(pipeline, gateway, tmp_path, variable, file, cause):
    self_signed(tmp_path / "other.pem")
    os.environ[variable] = str(tmp_path / file)
    pipeline.use_api(gateway)
    pipeline.tell(PORT)
    assert (gateway.requests, pipeline.facts()) == ([], [PORT])
    assert cause in pipeline.notices[0]
