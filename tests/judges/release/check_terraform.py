"""The Terraform module, under OpenTofu and the real AWS provider."""

import json
import subprocess

from manifests import deployment, node_class, node_pool
from observe import wait_until_running
from release import User, environment, left_behind, stack_of

ROOT = """
provider "aws" {
  s3_use_path_style = true
}

variable "log_level" { default = "info" }

module "joiner" {
  source = "../release/terraform"

  cluster_name  = "sandbox"
  mode          = "active"
  iam_role_path = "/platform/"
  parameters    = { LogLevel = var.log_level }
  tags          = { team = "platform" }

  node_iam_role_additional_policies = { s3 = "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess" }
}

output "joiner" { value = module.joiner }
"""


def test_it_applies_changes_shows_no_drift_and_destroys(empty, release, tools, tmp_path):
    (root := tmp_path / "root").mkdir()
    (root / "main.tf").write_text(ROOT)
    [program] = {
        it.resolve()
        for it in tools.rglob("terraform-provider-aws*")
        if it.is_file() and it.suffix != ".json"
    }
    mirror = tmp_path / "mirror/registry.opentofu.org/hashicorp/aws/6.46.0/linux_amd64"
    mirror.mkdir(parents=True)
    (mirror / "terraform-provider-aws").symlink_to(program)
    variables = environment(empty) | {"CHECKPOINT_DISABLE": "1"}
    # S3 Control puts the account before the endpoint's host, which only a proxy can then reach.
    variables |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), variables["AWS_ENDPOINT_URL"])

    def tofu(*arguments):
        command = [tools / "bin/tofu", *arguments, "-no-color"]
        done = subprocess.run(command, cwd=root, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr or done.stdout
        return done.stdout

    tofu("init", f"-plugin-dir={tmp_path / 'mirror'}")
    tofu("apply", "-auto-approve")
    tofu("plan", "-detailed-exitcode")
    outputs = json.loads(tofu("output", "-json"))["joiner"]["value"]
    assert outputs["queue_name"] == "joiner-sandbox-InterruptionQueue"
    assert "/platform/" in outputs["iam_role_arn"] and outputs["warnings"] == "none"
    empty.kube.apply(node_class(role=outputs["node_iam_role_name"]), node_pool(), deployment())
    wait_until_running(empty)

    assert "0 added, 1 changed, 0 destroyed" in tofu(
        "apply", "-auto-approve", "-var=log_level=debug"
    )
    assert stack_of(empty)["LogLevel"] == "debug"
    tofu("destroy", "-auto-approve")
    assert stack_of(empty) == {} and not empty.client("s3").list_buckets()["Buckets"]
    assert [each.alive for each in empty.aws.instances()] == [True]
    wait_until_running(empty)

    # The command takes the nodes and the objects in the cluster, and Terraform the rest.
    for kind in ("nodepools", "ec2nodeclasses"):
        assert empty.kube.list(kind)
    kept = outputs["node_iam_role_arn"]
    own = f'create_node_iam_role = false\n  node_iam_role_arn = "{kept}"\n  mode '
    (root / "main.tf").write_text(ROOT.replace("mode ", own))
    tofu("apply", "-auto-approve")
    User(empty, release, root).run("uninstall", "--delete-nodes", "--force", "--yes")
    tofu("destroy", "-auto-approve")
    assert left_behind(empty) == [kept, outputs["node_iam_role_name"]]


def test_the_module_and_its_example_are_formatted(release, tools):
    subprocess.run(
        [tools / "bin/tofu", "fmt", "-check", "-diff", "-recursive", release / "terraform"],
        check=True,
    )
