"""Runs the example pipelines from their own files, as far as they use GitHub's and GitLab's features.

All jobs share one folder, which stands in for the checkout and the artifacts, so the steps that only fetch the plan or
post the comment are left out. `shell(script, variables, role)` runs a step, and returns its exit code. Each runner
returns the highest exit code of each job that has run.
"""

import re

from stage import REPOSITORY, yaml


def read(path):
    return yaml.safe_load((REPOSITORY / "examples" / path).read_text())


class GitHub:
    def __init__(self, shell, folder):
        self.shell, self.output_file = shell, folder / "github-output"

    def pull_request(self):
        return self.run("preview", "pull_request")

    def merge(self):
        return self.run("apply", "pull_request")

    def by_hand(self):
        return self.run("apply", "workflow_dispatch")

    def night(self):
        return self.run("drift", "schedule")

    @staticmethod
    def holds(condition, context, has_failed):
        """Evaluates an `if`. Without a status function, it is false after a failure."""
        text = condition.removeprefix("${{").removesuffix("}}")
        if has_failed and not re.search(r"failure\(|cancelled\(", text):
            return False
        text = re.sub(r"\b(github|needs)\.[\w.]+", lambda name: repr(context[name[0]]), text)
        text = text.replace("&&", " and ").replace("||", " or ").replace("!", " not ").strip()
        functions = {"failure": lambda: has_failed, "cancelled": lambda: False, "contains": str.__contains__}
        return eval(text, functions)

    def run(self, name, event):
        workflow = read(f"github/workflows/{name}.yml")
        assert event in workflow[True], "YAML reads the key `on` as true"
        context = {"github.event_name": event, "github.event.pull_request.merged": event == "pull_request"}
        codes, skipped = {}, set()
        for job_id, job in workflow["jobs"].items():
            needs = set(job.get("needs", []))
            assert needs == set(codes) | skipped, f"{job_id} must wait for the jobs before it"
            condition = job.get("if", "True")
            # A skipped job skips those that need it, unless their condition has a status function.
            is_stranded = needs & skipped and not re.search(r"failure\(|cancelled\(", condition)
            if is_stranded or not self.holds(condition, context, any(codes.values())):
                skipped.add(job_id)
                continue
            codes[job_id] = self.run_job(job, workflow["env"], context)
            for output, source in job.get("outputs", {}).items():
                context[f"needs.{job_id}.outputs.{output}"] = context[source.strip("${} ")]
        return codes

    def run_job(self, job, variables, context):
        role, code = None, 0
        for step in job["steps"]:
            if not self.holds(step.get("if", "True"), context, code != 0):
                continue
            role = step.get("with", {}).get("role-to-assume", role)
            if "run" not in step or "GH_TOKEN" in step.get("env", {}):
                continue
            self.output_file.write_text("")
            code = max(code, self.shell(step["run"], variables | {"GITHUB_OUTPUT": self.output_file}, role))
            for line in self.output_file.read_text().splitlines():
                output, value = line.split("=", 1)
                context[f"steps.{step['id']}.outputs.{output}"] = value
        return code


class GitLab:
    def __init__(self, shell, folder):
        self.shell, self.folder, self.pipeline = shell, folder, read("gitlab/gitlab-ci.yml")

    def pull_request(self):
        return self.run("merge_request_event")

    def merge(self):
        return self.run("push")

    def by_hand(self):
        return self.run("web")

    def night(self):
        return self.run("schedule")

    @staticmethod
    def holds(rule, variables):
        def is_true(clause):
            name, operator, other = clause.split()
            value = variables.get(name[1:], "")
            if operator == "=~":
                return re.search(other.strip("/"), value)
            assert operator == "=="
            return value == (variables[other[1:]] if other.startswith("$") else other.strip('"'))

        return all(map(is_true, rule["if"].split(" && ")))

    def run(self, source, more=None):
        pipeline, codes = self.pipeline, {}
        variables = {"CI_PIPELINE_SOURCE": source, "CI_COMMIT_BRANCH": "main", "CI_DEFAULT_BRANCH": "main"}
        variables |= pipeline["variables"] | (more or {})
        jobs = {name: job for name, job in pipeline.items() if name not in ("stages", "variables", "default")}
        jobs = {name: jobs.get(job.get("extends"), {}) | job for name, job in jobs.items()}
        for name, job in sorted(jobs.items(), key=lambda item: pipeline["stages"].index(item[1]["stage"])):
            if name == "fetch-plan" or not any(self.holds(rule, variables) for rule in job["rules"]):
                continue
            if "needs" in job:
                assert set(codes) <= {need["job"] for need in job["needs"]}, f"{name} must wait for those before it"
            if "trigger" in job:
                child = yaml.safe_load((self.folder / job["trigger"]["include"][0]["artifact"]).read_text())
                assert child["include"] == ".gitlab-ci.yml"
                codes |= self.run("parent_pipeline", child["variables"])
            else:
                role = job.get("variables", {}).get("AWS_ROLE_ARN")
                codes[name] = self.shell("\n".join(job["script"]), variables, role)
        return codes
