"""RQ carries the work, and its own tools apply; but no delivery depends on any one job."""

import subprocess
import sys

from rq import Queue, Worker
from rq.serializers import JSONSerializer

from gateway.jobs import work_shift
from tests.delivery.watching import send_mails
from tests.support import eventually, new_address


def rq(deployment, *arguments):
    command = [sys.executable, "-m", "rq.cli", *arguments, "--url", deployment.redis.url]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout


def test_rq_sees_suspends_and_resumes_the_workers_and_a_deleted_job_strands_nothing(running):
    redis = running.redis.client
    queue = Queue("email", connection=redis, serializer=JSONSerializer)
    eventually(lambda: Worker.count(connection=redis) == 3)
    assert "3 workers" in rq(running, "info")
    rq(running, "suspend")
    id = running.notify({"email": (to := new_address())})
    [job] = eventually(lambda: Worker.all(queue=queue)[0].get_state() == "suspended" and queue.jobs)
    assert (job.func_name, list(job.args)) == ("gateway.jobs.work_shift", ["email"])
    assert "RQ is suspended" in running.deliveries(id)[0]["reason"] and not running.mail.to(to)
    job.delete()
    rq(running, "resume")
    assert running.settled(id)[0]["status"] == "sent" and len(running.mail.to(to)) == 1


def test_repeated_jobs_and_a_second_worker_send_nothing_twice(running):
    running.start_worker("second")
    queue = Queue("email", connection=running.redis.client, serializer=JSONSerializer)
    queue.enqueue("gateway.jobs.no_such_job")
    for _ in range(5):
        queue.enqueue(work_shift, "email")
    running.mail.delay = 0.05
    for to, id in send_mails(running, 200).items():
        assert running.settled(id)[0]["status"] == "sent" and len(running.mail.to(to)) == 1
