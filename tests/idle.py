"""Whether the window has caught up with its session."""


def is_idle(session_model):
    workers = session_model.recording_worker, session_model.target_worker, session_model.file_worker
    return not session_model._changed_topics and all(worker.idle for worker in workers)
