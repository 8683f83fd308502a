"""The Verify page: a grid of the bursts that may show one species, answered from the keyboard."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QMenu, QWidget

from app.domain.outcomes import Edit
from app.domain.records import ANIMAL, PERSON, VEHICLE
from app.domain.text import format_count
from app.gui.common.actions import (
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
    create_empty_state,
    create_label,
    create_menu_button,
    create_row,
    create_stacked_layout,
    format_tooltip,
    populate_layout,
)
from app.gui.species import SpeciesChooser, SpeciesSearchDialog, add_species_actions
from app.gui.verify.candidate_list import CandidateList
from app.gui.verify.controller import VerifyController
from app.gui.widgets.burst_viewer import BurstViewer
from app.gui.workspace import Workspace
from app.reporting import review
from app.reporting.labels import format_label


class VerifyPage(QWidget):
    def __init__(self, workspace: Workspace, project_actions: ActionMap) -> None:
        super().__init__()
        self._workspace = workspace
        self._species_id: int | None = None  # of the list; None if it must be reloaded
        self.candidate_list = CandidateList(workspace, self)
        self.grid = self.candidate_list.view
        self.controller = VerifyController(workspace, self.candidate_list, self)
        self.burst_viewer = BurstViewer(workspace)
        self.title_label = create_label(role="lead")
        self.species_combo = SpeciesChooser(workspace)
        self.species_combo.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.count_label = create_label(role="hint")
        self.completeness_label = create_label()
        self.completeness_label.setToolTip(format_tooltip(review.COMPLETENESS_NOTE))
        self.other_button = create_menu_button("Something else  (O)", self._populate_other_menu)
        self.page_actions = self._create_actions()
        self._build_layout(project_actions)
        self._connect_signals()

    def show_edit(self, edit: Edit) -> None:
        """Select the burst whose answer was undone or redone."""
        if edit.image_ids:
            self.candidate_list.select_image(edit.image_ids[0])

    def showEvent(self, event: QShowEvent) -> None:
        self._species_id = None
        self._refresh_page()
        self.grid.setFocus()

    def hideEvent(self, event: QHideEvent) -> None:
        self.controller.flush_update()

    def _create_actions(self) -> ActionMap:
        controller = self.controller
        actions = add_actions(
            self,
            ActionSpec("Yes", "Y", controller.answer_yes, id=ActionId.CONFIRM),
            ActionSpec("No", "N", controller.answer_no, id=ActionId.REJECT),
            ActionSpec("Blank", "B", controller.answer_blank, id=ActionId.MARK_BLANK),
            ActionSpec("Something else", "O", self.other_button.showMenu),
            ActionSpec("A person", "P", partial(controller.answer_label, PERSON)),
            ActionSpec("A vehicle", "V", partial(controller.answer_label, VEHICLE)),
            ActionSpec(format_label(ANIMAL), "0", partial(controller.answer_label, ANIMAL)),
            ActionSpec("Choose a species by name", "L", self._search_species),
            *self.burst_viewer.create_action_specs(),
        )
        add_species_shortcuts(self, "It is that species", controller.answer_species_by_index)
        disable_auto_repeat(self, except_keys=(".", ","))
        return actions

    def _build_layout(self, project_actions: ActionMap) -> None:
        actions = self.page_actions
        left_column = create_column(
            create_row(self.title_label, self.species_combo, stretch_index=0),
            self.grid,
            create_row(
                self.count_label,
                create_button("Export list…", self.controller.export_list),
                create_button("Import answers…", self.controller.import_answers),
                stretch_index=0,
            ),
            stretch_index=1,
        )
        right_column = create_column(
            create_label("Completeness", "heading"),
            self.completeness_label,
            self.burst_viewer,
            create_row(
                create_action_button(actions[ActionId.CONFIRM], primary=True),
                create_action_button(actions[ActionId.REJECT]),
                create_action_button(actions[ActionId.MARK_BLANK]),
                self.other_button,
            ),
            create_label("Space: play  ·  Shift and an arrow: select several", "hint"),
            stretch_index=2,
        )
        self._content = QWidget()
        layout = populate_layout(
            QHBoxLayout(self._content), (left_column, right_column), spacing=10
        )
        layout.setStretch(0, 5)
        layout.setStretch(1, 3)
        self._empty_state = create_empty_state(
            "help-box-multiple-outline",
            "There is nothing to verify yet",
            "Scan a folder, box a few examples of your species and train. The bursts that may show "
            "it are then listed here, best to check first.",
            create_action_button(project_actions[ActionId.SCAN], primary=True),
        )
        self._stack = create_stacked_layout(self, self._content, self._empty_state)

    def _connect_signals(self) -> None:
        self.species_combo.label_selected.connect(self._select_species)
        self.grid.current_changed.connect(self._show_current_burst)
        self.candidate_list.ranking_changed.connect(self._show_ranking)
        self.controller.completeness_changed.connect(self._show_completeness)
        self._workspace.data_changed.connect(self._refresh_page)

    def _select_species(self, name: str) -> None:
        index = self._workspace.species_names.index(name)
        self._workspace.set_active_species(self._workspace.species[index].id)
        self._species_id = None
        self._refresh_page()
        self.grid.setFocus()

    def _refresh_page(self) -> None:
        if not self.isVisible():
            return
        # The list stays on its species when a dialog activates a new one.
        matches = [item for item in self._workspace.species if item.id == self._species_id]
        species = next(iter(matches), self._workspace.active_species)
        self.species_combo.set_label(species.name if species else None)
        self.title_label.setText(f"Possibly {species.name}" if species else "")
        if species is not None and species.id == self._species_id:
            self.candidate_list.update_ranking(species.name)
            self.burst_viewer.reload_frame()
            self.controller.schedule_update(species.name)
        else:
            self._species_id = species.id if species else None
            self.completeness_label.setText("Counting…")
            self.candidate_list.load_list(species.name if species else None)
            self.controller.schedule_update(species.name if species else None)

    def _show_ranking(self) -> None:
        ranking = self.candidate_list.ranking
        is_empty = self._species_id is None or (ranking is not None and not ranking.bursts.count)
        self._stack.setCurrentWidget(self._empty_state if is_empty else self._content)
        if ranking is None:
            self.count_label.setText("Ranking the bursts…")
        elif ranking.is_trained:
            self.count_label.setText(format_count(len(ranking.order), "unreviewed burst"))
        else:
            self.count_label.setText(review.format_untrained_notice(ranking.species))
        if self.grid.get_current_key() is None:
            self.burst_viewer.show_message("" if ranking is None else "Every burst is reviewed.")

    def _show_current_burst(self) -> None:
        ranking, key = self.candidate_list.ranking, self.grid.get_current_key()
        if ranking is None or key is None:
            return
        if candidate := self.grid.get_current_item():
            frame_ids = ranking.bursts.get_image_ids(key + 1).tolist()
            self.burst_viewer.show_burst(frame_ids, candidate.result)
        else:
            self.burst_viewer.show_message("This photo is no longer part of the survey.")

    def _show_completeness(self) -> None:
        completeness = self.controller.completeness
        self.completeness_label.setText(
            review.format_completeness(completeness) if completeness else ""
        )

    def _populate_other_menu(self, menu: QMenu) -> None:
        self._add_species_actions(menu, self.controller.answer_label, has_shortcuts=True)
        menu.addSeparator()
        for label, text in (
            (ANIMAL, f"{format_label(ANIMAL)}\t0"),
            (PERSON, "A person\tP"),
            (VEHICLE, "A vehicle\tV"),
        ):
            menu.addAction(text, partial(self.controller.answer_label, label))
        menu.addSeparator()
        self._add_species_actions(menu.addMenu("Yes, together with"), self.controller.answer_both)

    def _add_species_actions(
        self, menu: QMenu, answer: Callable[[str], None], has_shortcuts: bool = False
    ) -> None:
        names = [item.name for item in self._workspace.species if item.id == self._species_id]
        add_species_actions(menu, self._workspace, self, answer, has_shortcuts, names)

    def _search_species(self) -> None:
        SpeciesSearchDialog(self._workspace, self, self.controller.answer_label).open()
