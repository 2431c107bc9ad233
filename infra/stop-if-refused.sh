#!/bin/sh
# Runs a Ray job's command. If that exits with status 2, for bad input, this stops the job instead of failing it:
# KubeRay retries a failed job on a new cluster whatever its status, and leaves a stopped one alone.
"$@"
status=$?
if [ "$status" = 2 ]; then
    job=$(python -c 'import json, os; print(json.loads(os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"])["metadata"]["job_submission_id"])')
    echo "A retry would be refused too, so this job stops."
    ray job stop "$job" > /dev/null
fi
exit "$status"
