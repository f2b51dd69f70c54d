"""Uploading a finished model, with its report, to the Hugging Face hub."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi

from selectivedp.errors import InputError
from selectivedp.trainers.result import TrainResult


@dataclass(frozen=True)
class Destination:
    """A repository on the hub, as the `hub_` settings of `TrainingArguments` describe it."""

    repo_id: str
    private: bool | None
    revision: str | None
    token: str | None = field(repr=False)

    @classmethod
    def of(cls, args: Any, output: Path | None) -> "Destination":
        """As in transformers, the repository is by default named after the output folder."""
        repo_id = getattr(args, "hub_model_id", None) or (output and output.resolve().name)
        if not repo_id:
            raise InputError("to upload a model, give hub_model_id in args, or an output_dir")
        names = ("hub_private_repo", "hub_revision", "hub_token")
        return cls(repo_id, *(getattr(args, name, None) for name in names))

    def create(self) -> str:
        """Make the repository if it is not there, and return its full name."""
        api = HfApi(token=self.token)
        return api.create_repo(self.repo_id, private=self.private, exist_ok=True).repo_id

    def upload(self, result: TrainResult, message: str) -> Any:
        """A fresh copy is sent, so that no log or checkpoint in the output folder can be."""
        repo_id = self.create()
        with tempfile.TemporaryDirectory() as folder:
            result.save(folder)
            return HfApi(token=self.token).upload_folder(
                repo_id=repo_id, folder_path=folder, commit_message=message, revision=self.revision
            )
