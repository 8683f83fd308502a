"""The store stage of a scan, which commits plain records to the catalogue."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path

from app.catalogue.database import Session
from app.catalogue.index.chunks import refresh_chunks
from app.catalogue.queries import detections, locations, models, scan_roots
from app.catalogue.queries.deployments import membership, removal, sources
from app.catalogue.queries.files import find_image_id, get_or_create_root_id
from app.domain.models import ModelIdentity
from app.domain.scanning import FileRecord, ScannedImage, ScanSummary
from app.domain.text import encode_path
from app.workflows.models import loading, reclassify
from app.workflows.project.lifecycle import Project
from app.workflows.project.maintenance import PeriodicBackup
from app.workflows.project.relink import find_displaced_root_ids, relink_moved_roots
from app.workflows.scanning import moves
from app.workflows.scanning.image_matching import ImageMatcher
from app.workflows.scanning.listing import (
    FileListing,
    PendingFiles,
    list_pending_files,
    restore_removed_roots,
)
from app.workflows.survey.camera_matching import settle_deployments
from app.workflows.survey.field_sheet import match_new_deployments
from app.workflows.survey.file_assignment import DeploymentResolver


@dataclass(frozen=True)
class ScanStore:
    """Writes one model's results to a project, and counts them in `summary`."""

    project: Project
    identity: ModelIdentity  # of the model that produced the detections
    current_model: loading.ProjectModel  # classifies the stored detections
    summary: ScanSummary = field(default_factory=ScanSummary)
    # Scan roots whose path now belongs to a different drive.
    displaced_root_ids: list[int] = field(default_factory=list)
    retained_digests: Sequence[str] = ()  # imports whose current results the scan leaves alone

    @cached_property
    def _backup(self) -> PeriodicBackup:
        return PeriodicBackup(self.project)

    @cached_property
    def matcher(self) -> ImageMatcher:
        return ImageMatcher(self.displaced_root_ids)

    @cached_property
    def _resolver(self) -> DeploymentResolver:
        return DeploymentResolver(self.displaced_root_ids)

    def prepare_roots(self, roots: Collection[Path]) -> None:
        """Relink or restore the known roots at `roots`, and find those that they displace.

        Call this once, first. Another pass would return a root to the copy that it left.
        """
        for root in roots:
            self.summary.moves += relink_moved_roots(self.project, root)
        for root in roots:
            self.displaced_root_ids.extend(find_displaced_root_ids(self.project, root))
        restore_removed_roots(self.project, roots)

    def select_pending_files(
        self, listing: FileListing, keep_existing_results: bool = False
    ) -> PendingFiles:
        """Return the images in `listing` that need processing, and count the rest in `summary`.

        With `keep_existing_results`, an image with a result from another model is not pending.
        """
        digests = None if keep_existing_results else [self.identity.digest, *self.retained_digests]
        pending = list_pending_files(self.project, listing, digests)
        self.summary.removed_count += pending.removed_count
        self.summary.already_scanned_count += pending.already_scanned_count
        return pending

    def register_scan(self, roots: Iterable[Path]) -> int:
        """Register the detection model and the scan `roots`, and return the model id."""
        with self.project.catalogue.begin_write() as session:
            model_id = models.register_model(session, self.identity).id
            for root in roots:
                scan_roots.update_relative_path(
                    session, self._resolve_root_id(session, root), self.project.directory
                )
        return model_id

    def commit_records(
        self, model_id: int, files: Sequence[FileRecord], images: Mapping[str, ScannedImage]
    ) -> None:
        """Store and classify `files` in one transaction.

        `images` is keyed by SHA-256, and may omit images that `model_id` has already processed.
        """
        if not files:
            return
        with self.project.catalogue.begin_write() as session:
            affected_image_ids: set[int] = set()
            resolve_root_id = cache(partial(self._resolve_root_id, session))
            for file in files:
                affected_image_ids |= self._store_file(
                    session,
                    model_id,
                    resolve_root_id(file.root),
                    file,
                    images.get(file.sha256 or ""),
                )
            refresh_chunks(session, affected_image_ids)
            reclassify.classify_images(session, affected_image_ids, self.current_model)
        self._backup.run_if_due()

    def finish_scan(self, roots: Iterable[Path]) -> None:
        """Follow the files that moved to `roots`, and decide which camera each new file is from."""
        for root in roots:
            arguments = self.project, root, self.displaced_root_ids
            self.summary.moved_count += moves.follow_moved_files(*arguments)
            moves.forget_deleted_failures(*arguments)
        with self.project.catalogue.begin_write() as session:
            known_questions = sources.list_questions(session)
            settle_deployments(session, self.displaced_root_ids)
        match_new_deployments(self.project)
        known_ids = {question.id for question in known_questions}
        self.summary.questions += [
            question
            for question in self.project.run_query(sources.list_questions)
            if question.id not in known_ids
        ]

    def _store_file(
        self,
        session: Session,
        model_id: int,
        root_id: int,
        file: FileRecord,
        image: ScannedImage | None,
    ) -> set[int]:
        """Store `file` and its detections in `image`, and return the affected image ids."""
        image_id = None
        if file.failure is not None:
            self.summary.failures.append((file.root / file.relative_path, file.failure))
        else:
            known_id = file.image_sha256 and find_image_id(session, file.image_sha256)
            path = Path(encode_path(file.root / file.relative_path))
            if known_id and removal.is_removed_file(session, known_id, path):
                self.summary.removed_count += 1
                return set()
            file, image_id = self._store_image(session, model_id, file, image)
        taken_at = file.metadata.taken_at if file.metadata else None
        # A duplicate keeps the station and clock correction of the first copy, whose SD card may
        # be reused later.
        deployment_id = image_id and locations.find_deployment_id(session, image_id)
        change = locations.record_location(
            session,
            file,
            root_id=root_id,
            deployment_id=deployment_id
            or self._resolver.resolve_deployment_id(
                session,
                root_id,
                encode_path(file.root),
                encode_path(file.relative_path),
                file.metadata.serial_number if file.metadata else "",
                taken_at,
            ),
            image_id=image_id,
            displaced_root_ids=self.displaced_root_ids,
        )
        self.summary.edited_count += change.is_edited
        if image_id and taken_at and (change.dates_image or file.is_moved):
            membership.redate_image(session, image_id, taken_at)
        return change.image_ids

    def _store_image(
        self, session: Session, model_id: int, file: FileRecord, image: ScannedImage | None
    ) -> tuple[FileRecord, int]:
        """Store the inference for the readable `file`. Return it, identified, and its image id."""
        assert file.sha256, f"{file.relative_path} has no checksum"
        assert file.metadata, f"{file.relative_path} has no metadata"
        sha256, metadata, image_sha256 = file.sha256, file.metadata, file.image_sha256
        # An earlier file of this scan may hold the same image, and not have been committed then.
        if image_sha256 is None and not (
            image_sha256 := locations.find_image_checksum(session, sha256)
        ):
            match = self.matcher.match_by_content(session, file, metadata)
            image_sha256 = match.sha256 if match else sha256
        image_id, is_new = detections.record_inference(
            session, image_sha256, model_id, image, self.retained_digests
        )
        locations.record_identity(session, image_id, sha256, metadata)
        if is_new:
            self.summary.scanned_count += 1
            self.summary.undated_count += metadata.taken_at is None
        else:
            self.summary.already_scanned_count += 1
        return file._replace(image_sha256=image_sha256), image_id

    def _resolve_root_id(self, session: Session, root: Path) -> int:
        return get_or_create_root_id(session, encode_path(root), self.displaced_root_ids)
