"""The stack as files that need neither CDK nor its bootstrap. The same settings give the same bytes."""

import hashlib
import io
import json
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nodetender.settings import Settings
from nodetender_cdk import app
from nodetender_cdk.review import readable_settings

TEMPLATE = "template.json"
MANIFEST = "export.json"  # what the Terraform module reads
MODULE = Path(__file__).with_name("nodetender.tf")
BUCKET = "Bucket"  # the template's one parameter


def stack_files(settings: Settings, stack_name: str = app.STACK) -> dict[str, bytes]:
    with TemporaryDirectory(prefix="nodetender-") as folder:
        template = json.loads(app.synth(settings, Path(folder), stack_name=stack_name).read_bytes())
        (asset,) = Path(folder).glob("asset.*")
        code = _zip(asset)
    # CloudFormation updates a function only when its key changes.
    zip_name = f"{hashlib.sha256(code).hexdigest()}.zip"
    _cut_loose(template, zip_name)
    manifest = {
        "stack": stack_name,
        "zip": zip_name,
        "account": settings.account,
        "region": settings.region,
        "tags": settings.tags or {},
        "settings": readable_settings(settings),
    }
    return {
        MANIFEST: _json(manifest),
        TEMPLATE: _json(template),
        zip_name: code,
        MODULE.name: MODULE.read_bytes(),
    }


def _cut_loose(template: dict[str, Any], zip_name: str) -> None:
    """Replaces all that ties a template to CDK's bootstrap: a version check, and the bucket of its assets."""
    del template["Parameters"]["BootstrapVersion"], template["Rules"]["CheckBootstrapVersion"]
    if not template["Rules"]:
        del template["Rules"]
    template["Parameters"][BUCKET] = {
        "Type": "String",
        "Description": f"The S3 bucket, in this Region, that holds {zip_name}",
        "MinLength": 3,
    }
    for resource in template["Resources"].values():
        if resource["Type"] == "AWS::Lambda::Function":
            resource["Properties"]["Code"] = {"S3Bucket": {"Ref": BUCKET}, "S3Key": zip_name}
            # Its `Role` already makes it wait, and cfn-lint warns of the repetition.
            resource["DependsOn"].remove(resource["Properties"]["Role"]["Fn::GetAtt"][0])


def _zip(folder: Path) -> bytes:
    """With nothing of this machine in it: no times, no owner, and one order."""
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16  # Unix; Lambda is another user
            archive.writestr(entry, (folder / name).read_bytes(), zipfile.ZIP_DEFLATED)
    return content.getvalue()


def _json(value: Any) -> bytes:
    return f"{json.dumps(value, indent=1)}\n".encode()
