"""A refresh from a charm that runs the real certificate library keeps its key and certificate."""

import json
import sys
import zipfile
from pathlib import Path

from support import kubecharm

METADATA = {
    "name": "shop",
    "summary": "s",
    "description": "d",
    "containers": {"web": {}},
    "requires": {"ca": {"interface": "tls-certificates"}},
}
CODE = """
import ops
from charmlibs.interfaces import tls_certificates as tls

REQUEST = tls.CertificateRequestAttributes(common_name="shop.test", sans_dns={"shop.test"})


class Shop(ops.CharmBase):
    def __init__(self, framework):
        super().__init__(framework)
        self.ca = tls.TLSCertificatesRequiresV4(self, "ca", [REQUEST])
        framework.observe(self.on.update_status, self.push)

    def push(self, _):
        issued, key = self.ca.get_assigned_certificate(REQUEST)
        web = self.unit.get_container("web")
        web.push("/etc/tls.crt", str(issued.certificate))
        web.push("/etc/tls.key", str(key))
        self.unit.status = ops.ActiveStatus()


ops.main(Shop)
"""


def test_the_key_and_the_certificate_outlast_the_refresh(tmp_path):
    files = {
        "dispatch": f"#!/bin/sh\nexec {Path(sys.executable)} src/charm.py\n",
        "manifest.yaml": "bases: [{name: ubuntu, channel: '24.04'}]",
        "metadata.yaml": json.dumps(METADATA),
        "src/charm.py": CODE,
    }
    with zipfile.ZipFile(tmp_path / "old.charm", "w") as archive:
        for name, text in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, text)
    pushed = {
        f"/etc/tls.{part}": {"content": f"relations.ca[0].data.{part} | trim"}
        for part in ("crt", "key")
    }
    use = {"use": "tls-certificates", "required": True, "with": {"names": "'shop.test'"}}
    steps = [{"name": "all", "containers": {"web": {"files": pushed}}}]
    spec = METADATA | {"relations": {"ca": use}, "steps": steps}
    (tmp_path / "charm.yaml").write_text(json.dumps(spec))

    assert "Nothing differs." in kubecharm(
        "-C", tmp_path, "try", "--against", tmp_path / "old.charm"
    )
