"""The grid of bursts, with the current burst's picture and the keys that label bursts."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QMenu, QWidget

from app.domain.records import ANIMAL, BLANK, PERSON, VEHICLE
from app.domain.review.answers import Flag
from app.domain.review.burst_summary import BurstSummary
from app.domain.text import format_count
from app.gui.common.actions import (
    SPECIES_SHORTCUT_COUNT,
    ActionId,
    ActionMap,
    ActionSpec,
    add_actions,
    add_species_shortcuts,
    create_action_button,
    disable_auto_repeat,
)
from app.gui.common.factories import (
    create_button,
    create_column,
    create_label,
    create_menu_button,
    create_row,
    populate_layout,
)
from app.gui.review.burst_list import BurstList
from app.gui.review.tiles import format_missing_image
from app.gui.species import SpeciesSearchDialog, add_species_actions
from app.gui.widgets.burst_viewer import BurstViewer
from app.gui.workspace import Workspace
from app.reporting.labels import format_label
from app.workflows.annotation.decisions import clear_review
from app.workflows.annotation.observations import toggle_flag
from app.workflows.project.lifecycle import Project
from app.workflows.review.burst_listing import BurstListing, load_burst_summaries
from app.workflows.verification import burst_labels
from detector.config.model import CATEGORIES

SIDE_COLUMN_WIDTH = 410
MAX_HINT_NAME_LENGTH = 18
# Larger selections are stored at once, behind a progress dialog.
MAX_QUEUED_BURSTS = 200
_CATEGORY_ITEMS = {
    ANIMAL: (format_label(ANIMAL), "0"),
    PERSON: ("A person", "P"),
    VEHICLE: ("A vehicle", "V"),
}

type _BurstEdit = Callable[[Project, BurstListing, Sequence[BurstSummary]], None]


class GridView(QWidget):
    open_requested = Signal()

    def __init__(self, workspace: Workspace, burst_list: BurstList) -> None:
        super().__init__()
        self._workspace = workspace
        self._burst_list = burst_list
        self.grid = burst_list.view
        self.burst_viewer = BurstViewer(workspace, is_compact=True)
        self.editor_slot = create_column()
        self.count_label = create_label(word_wrap=False)
        self.shortcuts_label = create_label(role="hint")
        self._build_layout(self._create_actions())
        disable_auto_repeat(self, except_keys=(".", ","))
        self.grid.doubleClicked.connect(self.open_requested)
        self.grid.items_refreshed.connect(self._refresh_viewer)
        burst_list.count_changed.connect(self.count_label.setText)
        workspace.data_changed.connect(self._show_shortcuts)
        workspace.edit_queue.edit_failed.connect(self._select_failed_burst)
        self._show_shortcuts()

    def showEvent(self, event: QShowEvent) -> None:
        self.show_current_burst()
        self.grid.setFocus()

    def show_current_burst(self) -> None:
        burst, model = self.grid.get_current_item(), self.grid.tile_model
        if burst is None or not burst.frame_ids:
            is_loading = self._burst_list.listing is None
            text = "" if is_loading else format_missing_image(burst.result if burst else None)
            self.burst_viewer.show_message(text)
            return
        self.burst_viewer.show_burst(burst.frame_ids, burst.result)
        next_row = self.grid.currentIndex().row() + 1
        if next_row < len(model.keys) and model.keys[next_row] > 0:
            self.burst_viewer.image_panel.prefetch_image(int(model.keys[next_row]))

    def _refresh_viewer(self) -> None:
        burst = self.grid.get_current_item()
        self.burst_viewer.reload_frame(burst.result if burst else None)

    def _select_failed_burst(self, image_id: int) -> None:
        """Return to the burst that the error message is about, which the selection has left."""
        self._burst_list.select_image(image_id)
        self._workspace.job_runner.show_status("The selected burst's label was not stored.")

    def _create_actions(self) -> ActionMap:
        add_species_shortcuts(self, "Label as that species", self._label_by_index)
        return add_actions(
            self,
            ActionSpec("Confirm", "Y", self._confirm_bursts, id=ActionId.CONFIRM),
            ActionSpec("Not that species", "N", self._deny_bursts),
            ActionSpec("Blank", "B", self._mark_blank, id=ActionId.MARK_BLANK),
            *(
                ActionSpec(text, shortcut, partial(self._label_bursts, label))
                for label, (text, shortcut) in _CATEGORY_ITEMS.items()
            ),
            ActionSpec("Choose a species by name", "L", self._search_species),
            ActionSpec("Clear review", "U", self._clear_reviews),
            ActionSpec("Star", "T; *", partial(self._toggle_flag, Flag.STAR)),
            ActionSpec("Second opinion", "Q; ?", partial(self._toggle_flag, Flag.SECOND_OPINION)),
            ActionSpec("Open the frames and boxes", "Return; Enter", self.open_requested.emit),
            ActionSpec("Find similar", "S", self._find_similar_crops),
            *self.burst_viewer.create_action_specs(),
        )

    def _build_layout(self, actions: ActionMap) -> None:
        left_column = create_column(
            self.grid,
            create_row(self.count_label, self.shortcuts_label, stretch_index=1, spacing=16),
            stretch_index=0,
        )
        right_column = create_column(
            self.burst_viewer,
            create_row(
                create_button("Play  (Space)", self.burst_viewer.toggle_playback),
                create_button("Frames and boxes  (Enter)", self.open_requested.emit),
            ),
            create_row(
                create_action_button(actions[ActionId.CONFIRM], primary=True),
                create_menu_button("Label as  (0 to 9)", self._populate_label_menu),
                create_action_button(actions[ActionId.MARK_BLANK]),
            ),
            self.editor_slot,
            width=SIDE_COLUMN_WIDTH,
            stretch_index=0,
        )
        populate_layout(QHBoxLayout(self), (left_column, right_column), stretch_index=0, spacing=10)

    def _show_shortcuts(self) -> None:
        names = self._workspace.species_names[:SPECIES_SHORTCUT_COUNT]
        # A no-break space keeps each key on the line of its name.
        hints = (
            f"{number} {name[:MAX_HINT_NAME_LENGTH]}".replace(" ", "\N{NO-BREAK SPACE}")
            for number, name in enumerate(names, start=1)
        )
        self.shortcuts_label.setText("Keys:  " + "  ·  ".join([*hints, "L by name"]))

    def _populate_label_menu(self, menu: QMenu) -> None:
        add_species_actions(menu, self._workspace, self, self._label_bursts)
        menu.addSeparator()
        for label, (text, shortcut) in _CATEGORY_ITEMS.items():
            menu.addAction(f"{text}\t{shortcut}", partial(self._label_bursts, label))
        menu.addAction("Not that species\tN", self._deny_bursts)
        menu.addSeparator()
        add_species_actions(
            menu.addMenu("Confirm, together with"),
            self._workspace,
            self,
            self._add_label,
            show_shortcuts=False,
        )
        menu.addAction("Clear review\tU", self._clear_reviews)

    def _search_species(self) -> None:
        other_labels = {label: text for label, (text, _) in _CATEGORY_ITEMS.items()}
        SpeciesSearchDialog(self._workspace, self, self._label_bursts, other_labels).open()

    def _find_similar_crops(self) -> None:
        if (burst := self.grid.get_current_item()) and burst.box:
            self._workspace.similar_search_requested.emit(burst.box)

    def _confirm_bursts(self) -> None:
        self._store_edit(
            burst_labels.confirm_bursts, "Confirmed {}.", lambda burst: format_label(burst.label)
        )

    def _deny_bursts(self) -> None:
        bursts = self.grid.get_selected_bursts() if len(self._get_selected_keys()) == 1 else []
        if bursts and bursts[0].label in (BLANK, *CATEGORIES):
            self._workspace.job_runner.show_status("This burst has no species to reject.")
        else:
            self._store_edit(
                burst_labels.deny_bursts,
                "Rejected the species of {}.",
                lambda burst: None if burst.label in (BLANK, *CATEGORIES) else f"not {burst.label}",
            )

    def _mark_blank(self) -> None:
        self._store_edit(burst_labels.mark_bursts_blank, "Labelled {}.", lambda _: BLANK)

    def _label_by_index(self, species_index: int) -> None:
        if species_index < len(self._workspace.species_names):
            self._label_bursts(self._workspace.species_names[species_index])

    def _label_bursts(self, label: str) -> None:
        edit = partial(burst_labels.relabel_bursts, label=label)
        self._store_edit(edit, "Labelled {}.", lambda _: format_label(label))

    def _add_label(self, label: str) -> None:
        edit = partial(burst_labels.add_burst_label, label=label, confirms=True)
        self._store_edit(edit, "Added a species to {}.", lambda _: None)

    def _clear_reviews(self) -> None:
        if (listing := self._burst_list.listing) and (keys := self._get_selected_keys()):
            frame_ids = [image_id for key in keys for image_id in listing.get_frame_ids(key)]
            self._workspace.apply_edit(clear_review, frame_ids)
            self._workspace.job_runner.show_status(
                f"Cleared the review of {format_count(len(keys), 'burst')}. Undo brings it back."
            )

    def _toggle_flag(self, flag: Flag) -> None:
        if (listing := self._burst_list.listing) and (keys := self._get_selected_keys()):
            frame_lists = [list(dict.fromkeys([key, *listing.get_frame_ids(key)])) for key in keys]
            self._workspace.apply_edit(toggle_flag, frame_lists, flag)

    def _get_selected_keys(self) -> list[int]:
        """Return the keys of the selected bursts. There are none while the list is replaced."""
        keys = [] if self._burst_list.is_loading else self.grid.get_selected_keys()
        return [key for key in keys if key > 0]

    def _store_edit(
        self,
        edit: _BurstEdit,
        status_template: str,
        format_title: Callable[[BurstSummary], str | None],
    ) -> None:
        """Apply `edit` to the selected bursts, and select the burst after them.

        `format_title` gives a tile's title until the edit is stored, or None to leave it.
        """
        workspace, listing = self._workspace, self._burst_list.listing
        if listing is None or not (keys := self._get_selected_keys()):
            return
        workspace.require_writable()
        if len(keys) > MAX_QUEUED_BURSTS:

            def load_and_edit() -> None:
                summaries = load_burst_summaries(workspace.project, listing, keys)
                edit(workspace.project, listing, list(filter(None, summaries)))

            workspace.run_blocking_edit(self, "Labelling…", load_and_edit, replaces_results=False)
            self.grid.select_next_row()
        else:
            bursts = self.grid.get_selected_bursts()
            self.grid.update_selected_tiles()
            # The next burst is displayed first, so that it does not compete with the write.
            self.grid.select_next_row()
            workspace.queue_edit(keys[0], edit, listing, bursts)
            for burst in bursts:
                self.grid.set_queued_title(burst, format_title(burst))
        workspace.job_runner.show_status(status_template.format(format_count(len(keys), "burst")))
