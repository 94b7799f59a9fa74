from .context import with_task as with_task
