"""What a step expects of the reply, and of the origin's log."""

import re

from .messages import resolve


def check_reply(step, number, token, reply):
    lines = reply.headers
    numbers = (lines.get("request-numbers") or "").split()
    assert len(numbers) == len(set(numbers)), "the cache retried"
    count = lines.get("server-request-count")
    if step.get("expected_type") == "cached":
        assert int(count) < number if count else reply.status == 304, "not cached"
    elif step.get("expected_type") == "not_cached":
        assert count == str(number), "cached"
    status = step.get("expected_status", step.get("response_status", [200])[0])
    assert status in (None, reply.status), f"status {reply.status}"

    for expected in step.get("expected_response_headers", []):
        name, *rest = [expected] if isinstance(expected, str) else expected
        value = lines.get(name)
        assert value is not None, f"no {name}"
        match rest:
            case [">", least]:
                assert int(re.match(r"\d*", value)[0] or 0) > least, f"{name}: {value}"
            case ["=", other]:
                assert value == lines.get(other), f"{name}: {value}"
            case [wanted]:
                wanted = resolve(name, wanted, step, lines.get("server-now"), lines.get("server-base-url"))
                assert value == wanted, f"{name}: {value}"
    for name in step.get("expected_response_headers_missing", []):
        assert not isinstance(name, str) or lines.get(name) is None, f"has {name}"
    if (interim := step.get("expected_interim_responses")) is not None:
        assert [status for status, _ in reply.interim] == [each[0] for each in interim], "interim replies"
        for (_, got), (_, *wanted) in zip(reply.interim, interim, strict=True):
            assert all(got.get(name) is not None for each in wanted for name, _ in each), "interim headers"

    usual = None if step.get("request_method") == "HEAD" or reply.status in (204, 304) else token
    body = step.get(
        "expected_response_text", usual if step.get("response_body") is None else step["response_body"]
    )
    assert not step.get("check_body", True) or body in (None, reply.body), f"body {reply.body!r}"


def check_log(steps, replies, log):
    log = iter(log)
    for number, (step, reply) in enumerate(zip(steps, replies, strict=True), 1):
        kind = step.get("expected_type")
        if kind == "cached":
            continue
        entry = next(log, None)
        assert kind != "not_cached" or (entry and entry.number == number), f"step {number} did not arrive"
        conditions = {"etag_validated": ["If-None-Match"], "lm_validated": ["If-Modified-Since"]}
        for expected in conditions.get(kind, []) + step.get("expected_request_headers", []):
            name, *wanted = [expected] if isinstance(expected, str) else expected
            value = entry and entry.headers.get(name)
            assert value is not None and wanted in ([], [value]), f"the origin got {name}: {value}"
        assert step.get("expected_method") in (None, entry and entry.method), "the origin got another method"
        for name, _ in entry.checked if entry else []:
            assert name.lower() == "date" or reply.headers.get(name) == entry.checked.get(name), (
                f"{name} changed"
            )
