"""A rotation of every authority, judged by a real API server."""

import base64

from cluster import ClusterTest, manifest

import yaml


class Rotation(ClusterTest):
    def step(self, verb):
        """One step as the manual gives it: change the keysets, apply, replace the machines, export."""
        # The machines that boot here are not the instances in moto, which no step replaces.
        self.prov(verb, "keypair", "all", *([] if verb == "create" else ["--force"]))
        self.prov("update", "cluster", "--yes")
        self.machine.destroy()
        self.machine = self.boot("control-a")
        self.export()
        self.wait_for_api()

    def client(self, name):
        """The present administrator's certificate, in files."""
        user = yaml.safe_load(self.kubeconfig.read_text())["users"][0]["user"]
        for part in ("certificate", "key"):
            (self.folder / f"{name}.{part}").write_bytes(base64.b64decode(user[f"client-{part}-data"]))
        return [f"--client-{part}={self.folder}/{name}.{part}" for part in ("certificate", "key")]

    def works(self, credentials):
        anonymous = self.folder / "anonymous"
        self.prov("export", "kubeconfig", "--internal", "--kubeconfig", anonymous)
        done = self.kubectl("--kubeconfig", anonymous, *credentials, "auth", "whoami", check=False)
        return done.returncode == 0

    def test_old_and_new_clients_work_until_the_old_authority_is_distrusted(self):
        self.apply(*manifest(1))
        self.export()
        self.machine = self.boot("control-a")
        self.wait_for_api()
        token = self.eventually("a token is made", lambda: self.kubectl("create", "token", "default").stdout.strip())
        old = [self.client("old"), [f"--token={token}"]]

        self.step("create")
        self.assertEqual([self.works(client) for client in old], [True, True])
        trusting_both = self.folder / "trusting-both"
        trusting_both.write_text(self.kubeconfig.read_text())

        self.step("promote")
        new = [self.client("new"), [f"--token={self.kubectl('create', 'token', 'default').stdout.strip()}"]]
        self.assertEqual([self.works(client) for client in old + new], [True] * 4)
        self.kubectl("--kubeconfig", trusting_both, "get", "namespaces")

        self.step("distrust")
        self.assertEqual([self.works(client) for client in old + new], [False, False, True, True])
