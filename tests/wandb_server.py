"""A stand-in for W&B's server on loopback, with what a run and `wandb sync` need of it."""

import gzip
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class ServedRun:
    lines: dict = field(default_factory=dict)  # of the history, by their offset
    summary: dict = field(default_factory=dict)
    state: str = "running"
    project: str = ""

    def values(self, key):
        return [row[key] for _, row in sorted(self.lines.items()) if key in row]


class WandbServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.deleted = {}, set()
        self.artifacts = []  # the names of those that arrived whole
        self.silent = False  # it then takes requests, and neither acts nor answers
        self.falls_silent = False  # as the first history comes
        self.closing = threading.Event()

    def delete(self, run_id):
        del self.runs[run_id]
        self.deleted.add(run_id)

    def graphql(self, query, variables):
        if "upsertBucket" in query:
            return self._upsert(variables)
        if "RunResumeStatus" in query:
            return 200, {"data": {"model": {"bucket": self._resume_status(variables["name"])}}}
        if "createRunFiles" in query:
            files = [{"name": x, "uploadUrl": f"{self.url}/upload"} for x in variables["files"]]
            created = {"runID": "1", "uploadHeaders": [], "files": files}
            return 200, {"data": {"createRunFiles": created}}
        if answer := self._artifact(query, variables):
            return 200, {"data": answer}
        return 200, {"data": {"viewer": {"id": "1", "entity": "team", "username": "user"}}}

    def _artifact(self, query, variables):
        """Take an artifact, as which W&B stores each table."""
        place = {"uploadUrl": f"{self.url}/upload", "uploadHeaders": []}
        if "inputFields" in query:
            return {"TypeInfo": {"inputFields": []}}
        if "query ArtifactType" in query:
            return {"project": {"artifact": None}}
        if "createArtifact(" in query:
            name = variables["input"]["artifactCollectionName"]
            created = {"id": name, "state": "PENDING", "artifactSequence": {}}
            return {"createArtifact": {"artifact": created}}
        if "createArtifactManifest(" in query:
            return {"createArtifactManifest": {"artifactManifest": {"id": "1", "file": place}}}
        if "createArtifactFiles(" in query:
            edges = [
                {"node": place | {"artifact": {"id": "1"}}}
                for _ in variables["input"]["artifactFiles"]
            ]
            return {"createArtifactFiles": {"files": {"edges": edges}}}
        if "commitArtifact(" in query:
            self.artifacts.append(variables["artifactID"])
            return {"commitArtifact": {"artifact": {"id": variables["artifactID"]}}}
        return None

    def _upsert(self, variables):
        name = variables.get("name") or variables["id"]
        if name in self.deleted:
            message = f"run {name} was previously created and deleted; try a new run id"
            return 409, {"errors": [{"message": message}]}
        run = self.runs.setdefault(name, ServedRun())
        run.project = variables.get("project") or run.project
        project = {"name": run.project, "entity": {"name": "team"}}
        bucket = {"id": name, "name": name, "displayName": "run", "project": project}
        bucket["historyLineCount"] = len(run.lines)
        return 200, {"data": {"upsertBucket": {"bucket": bucket}}}

    def _resume_status(self, name):
        if not (run := self.runs.get(name)):
            return None
        tail = [json.dumps(run.lines[max(run.lines)])] if run.lines else []
        return {
            "id": name,
            "name": name,
            "summaryMetrics": json.dumps(run.summary),
            "historyLineCount": max(run.lines, default=-1) + 1,
            "historyTail": json.dumps(tail),
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "logLineCount": 0,
            "config": "{}",
            "tags": [],
            "wandbConfig": '{"t": 1}',
        }

    def stream(self, name, body):
        if not (run := self.runs.get(name)):
            return 404, {"error": "run not found"}
        files = body.get("files") or {}
        if history := files.get("wandb-history.jsonl"):
            run.lines.update(enumerate(map(json.loads, history["content"]), history["offset"]))
            self.silent |= self.falls_silent
            if self.silent:
                self.closing.wait()
        if summary := files.get("wandb-summary.json"):
            run.summary = json.loads(summary["content"][-1])
        if body.get("preempting"):
            run.state = "preempting"
        if body.get("complete"):
            failed = "preempted" if run.state == "preempting" else "failed"
            run.state = failed if body.get("exitcode") else "finished"
        return 200, {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.silent:
            self.server.closing.wait()
            return
        if self.headers.get("Content-Encoding") == "gzip":
            content = gzip.decompress(content)
        status, reply = 200, {}
        if self.path.endswith("/graphql"):
            body = json.loads(content)
            status, reply = self.server.graphql(body["query"], body.get("variables") or {})
        elif self.path.endswith("/file_stream"):
            status, reply = self.server.stream(self.path.split("/")[-2], json.loads(content))
        encoded = b"" if self.command == "HEAD" else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)

    do_HEAD = do_PUT = do_POST

    def log_message(self, *arguments):
        pass


@contextmanager
def wandb_server():
    with WandbServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
