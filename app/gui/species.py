"""The controls that choose a species. Each of them can also create one."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QKeyEvent, QStandardItemModel, QWheelEvent
from PySide6.QtWidgets import (
    QComboBox,
    QLineEdit,
    QListWidgetItem,
    QMenu,
    QVBoxLayout,
    QWidget,
)

from app.domain.people import is_person
from app.domain.records import ANIMAL, PERSON, SpeciesCount
from app.domain.text import format_count, make_name_key, normalize_name
from app.errors import UserError, requires_dialog
from app.gui.common.actions import (
    SPECIES_SHORTCUT_COUNT,
    ActionId,
    ActionSpec,
    add_actions,
    create_action_button,
)
from app.gui.common.factories import (
    create_label,
    create_list_widget,
    create_menu_button,
    create_row,
    escape_mnemonics,
    populate_layout,
    set_list_items,
)
from app.gui.common.form_dialog import FormDialog
from app.gui.common.theme import create_icon, create_swatch_icon
from app.gui.workspace import Workspace
from app.reporting.labels import format_label
from app.workflows.annotation.species import (
    add_species,
    delete_species,
    merge_species,
    rename_species,
)

MAX_NAME_LENGTH = 120
NEW_SPECIES_TEXT = "New species…"
_LABEL_ROLE = Qt.ItemDataRole.UserRole

# Receives the name of a species, or a key of the `other_labels` that the control was given.
type LabelCallback = Callable[[str], object]


class SpeciesDialog(FormDialog):
    """Renames `species`, or adds one if it is None. `activate` makes the added one active."""

    species_saved = Signal(str)  # the stored name

    def __init__(
        self,
        workspace: Workspace,
        parent: QWidget,
        species: SpeciesCount | None = None,
        activate: bool = True,
    ) -> None:
        super().__init__("Rename the species" if species else "New species", parent, min_width=400)
        self._workspace = workspace
        self._existing_species = species
        self._should_activate = activate
        self.name_edit = QLineEdit(species.name if species else "", maxLength=MAX_NAME_LENGTH)
        self.scientific_name_edit = QLineEdit(
            species.scientific_name if species else "",
            maxLength=MAX_NAME_LENGTH,
            placeholderText="Optional",
        )
        self.error_label = create_label(role="error")
        self.buttons.accepted.connect(self._save_species)
        self.add_rows(
            ("Common name", self.name_edit),
            ("Scientific name", self.scientific_name_edit),
            self.error_label,
            self.buttons,
        )

    def _save_species(self) -> None:
        workspace = self._workspace
        name, scientific_name = self.name_edit.text(), self.scientific_name_edit.text()
        try:
            if self._existing_species is None:
                species_id = add_species(workspace.project, name, scientific_name)
            else:
                species_id = self._existing_species.id
                rename_species(workspace.project, species_id, name, scientific_name)
        except UserError as error:
            if requires_dialog(error):
                raise
            self.error_label.setText(str(error))
            return
        if self._should_activate:
            workspace.active_species_id = species_id
        workspace.reload_data()
        self.accept()
        self.species_saved.emit(
            next(species.name for species in workspace.species if species.id == species_id)
        )


def run_with_active_species(workspace: Workspace, parent: QWidget, callback: LabelCallback) -> None:
    """Call `callback` with the active species' name, prompting for one if the project has none."""
    if workspace.active_species is not None:
        callback(workspace.active_species.name)
    else:
        prompt_for_new_species(workspace, parent, callback)


def prompt_for_new_species(
    workspace: Workspace, parent: QWidget, callback: LabelCallback, name: str = ""
) -> None:
    """Ask for a new species, proposing `name`. The active species does not change."""
    dialog = SpeciesDialog(workspace, parent, activate=False)
    dialog.name_edit.setText(name)
    dialog.species_saved.connect(callback)
    dialog.open()


def add_species_actions(
    menu: QMenu,
    workspace: Workspace,
    parent: QWidget,
    callback: LabelCallback,
    show_shortcuts: bool = True,
    excluded_names: Collection[str] = (),
) -> None:
    """Append the species and "New species…" to `menu`. `parent` owns the dialog of the latter."""
    for number, name in enumerate(workspace.species_names, start=1):
        if name not in excluded_names:
            has_shortcut = show_shortcuts and number <= SPECIES_SHORTCUT_COUNT
            menu.addAction(
                create_swatch_icon(workspace.get_label_color(name)),
                escape_mnemonics(name) + (f"\t{number}" if has_shortcut else ""),
                partial(callback, name),
            )
    menu.addAction(
        create_icon("plus"),
        NEW_SPECIES_TEXT,
        partial(prompt_for_new_species, workspace, parent, callback),
    )


class SpeciesChooser(QComboBox):
    """A drop-down list of the species, then `other_labels` (label to text), then "New species…".

    It follows the project's species, through renames too.
    """

    label_selected = Signal(str)  # emitted only for the user's choice

    def __init__(
        self,
        workspace: Workspace,
        other_labels: Mapping[str, str] | None = None,
        character_count: int = 16,
    ) -> None:
        super().__init__(
            minimumContentsLength=character_count,
            sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon,
            placeholderText="Choose a species",
            maxVisibleItems=20,
        )
        self.setAccessibleName("Species")
        self._workspace = workspace
        self._other_labels = dict(other_labels or {})
        self._label: str | None = None
        self._species_ids: dict[str, int] = {}
        self._items = QStandardItemModel(self)
        self.setModel(self._items)
        self.activated.connect(self._handle_activation)
        workspace.data_changed.connect(self._reload_items)
        self._reload_items()

    def get_label(self) -> str | None:
        """Return the selected species name or key of `other_labels`, or None for no selection."""
        return self._label

    def set_label(self, label: str | None) -> None:
        """Select `label`, or nothing if it is not listed. `label_selected` is not emitted."""
        index = -1 if label is None else self.findData(label)
        self._label = label if index >= 0 else None
        self.setCurrentIndex(index)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        with self._disable_new_species_item():
            super().keyPressEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        with self._disable_new_species_item():
            super().wheelEvent(event)

    @contextmanager
    def _disable_new_species_item(self) -> Iterator[None]:
        """Keep arrow keys, typed letters and the wheel from opening the dialog of a closed list."""
        self._items.item(self.count() - 1).setEnabled(False)
        try:
            yield
        finally:
            self._items.item(self.count() - 1).setEnabled(True)

    def _reload_items(self) -> None:
        species_ids = {species.name: species.id for species in self._workspace.species}
        if self.count() and list(species_ids.items()) == list(self._species_ids.items()):
            return
        names_by_id = {species_id: name for name, species_id in species_ids.items()}
        label = names_by_id.get(self._species_ids.get(self._label or "", -1), self._label)
        self._species_ids = species_ids
        self.clear()
        for name in species_ids:
            self.addItem(create_swatch_icon(self._workspace.get_label_color(name)), name, name)
        for other_label, text in self._other_labels.items():
            self.addItem(text, other_label)
        self.addItem(create_icon("plus"), NEW_SPECIES_TEXT)
        self.set_label(label)

    def _handle_activation(self, index: int) -> None:
        if index == self.count() - 1:
            self.set_label(self._label)
            prompt_for_new_species(self._workspace, self, self._choose_label)
        else:
            self._choose_label(self.itemData(index))

    def _choose_label(self, label: str) -> None:
        self.set_label(label)
        self.label_selected.emit(label)


class SpeciesSearchDialog(FormDialog):
    """Chooses a species or one of `other_labels` by a part of its name, or creates a species."""

    def __init__(
        self,
        workspace: Workspace,
        parent: QWidget,
        callback: LabelCallback,
        other_labels: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__("Choose a species", parent, min_width=380)
        self._workspace = workspace
        self._parent = parent
        self._callback = callback
        self._texts = {
            species.name: " · ".join(filter(None, (species.name, species.scientific_name)))
            for species in workspace.species
        } | dict(other_labels or {})
        self.search_edit = QLineEdit(
            maxLength=MAX_NAME_LENGTH, placeholderText="Type a name, then press Enter"
        )
        self.match_list = create_list_widget()
        self.match_list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.search_edit.textChanged.connect(self._list_matches)
        self.match_list.itemClicked.connect(self._choose_current_item)
        self.buttons.accepted.connect(self._choose_current_item)
        self.add_rows(self.search_edit, self.match_list, self.buttons)
        self._list_matches()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if step := {Qt.Key.Key_Up: -1, Qt.Key.Key_Down: 1}.get(Qt.Key(event.key())):
            row = self.match_list.currentRow() + step
            self.match_list.setCurrentRow(row % self.match_list.count())
        else:
            super().keyPressEvent(event)

    def _list_matches(self) -> None:
        """List the matches, an exact one first and then those that start with the typed text."""
        name = normalize_name(self.search_edit.text())
        query = make_name_key(name)
        keys = {label: make_name_key(text) for label, text in self._texts.items()}
        labels = sorted(
            (label for label in keys if query in keys[label]),
            key=lambda label: (make_name_key(label) != query, not keys[label].startswith(query)),
        )
        self.match_list.clear()
        for label in labels:
            icon = create_swatch_icon(self._workspace.get_label_color(label))
            QListWidgetItem(icon, self._texts[label], self.match_list).setData(_LABEL_ROLE, label)
        if query not in map(make_name_key, labels):
            text = f"New species “{name}”…" if query else NEW_SPECIES_TEXT
            QListWidgetItem(create_icon("plus"), text, self.match_list)
        self.match_list.setCurrentRow(0)

    def _choose_current_item(self) -> None:
        label, name = self.match_list.currentItem().data(_LABEL_ROLE), self.search_edit.text()
        self.accept()
        if label is None:
            prompt_for_new_species(self._workspace, self._parent, self._callback, name)
        else:
            self._callback(label)


class SpeciesPanel(QWidget):
    """Selects the active species and edits the list. Registers the N shortcut on `page`."""

    def __init__(self, workspace: Workspace, page: QWidget) -> None:
        super().__init__()
        self._workspace = workspace
        self.species_list = create_list_widget()
        self.species_list.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.species_list.currentRowChanged.connect(self.select_species)
        new_action = add_actions(
            page,
            ActionSpec(
                "New", "N", lambda: SpeciesDialog(workspace, self).open(), id=ActionId.NEW_SPECIES
            ),
        )[ActionId.NEW_SPECIES]
        self.change_button = create_menu_button("Change", self._populate_change_menu)
        populate_layout(
            QVBoxLayout(self),
            (
                create_label("Species", "heading"),
                self.species_list,
                create_row(create_action_button(new_action), self.change_button),
            ),
            stretch_index=1,
        )
        # The button keeps the short caption; the shortcuts dialog shows the full one.
        new_action.setText("New species")
        workspace.data_changed.connect(self._refresh_list)
        workspace.active_species_changed.connect(self._refresh_list)
        self._refresh_list()

    def select_species(self, index: int) -> bool:
        """Activate the species at `index`. Return whether `index` is in range."""
        if is_in_range := 0 <= index < len(self._workspace.species):
            self._workspace.set_active_species(self._workspace.species[index].id)
        return is_in_range

    def _refresh_list(self) -> None:
        workspace = self._workspace
        items = [
            (
                f"{shortcut}   {species.name}"
                if shortcut <= SPECIES_SHORTCUT_COUNT
                else species.name,
                " · ".join(
                    filter(
                        None, [format_count(species.box_count, "example"), species.scientific_name]
                    )
                ),
                create_swatch_icon(workspace.get_label_color(species.name)),
            )
            for shortcut, species in enumerate(workspace.species, start=1)
        ]
        set_list_items(self.species_list, items)
        self.change_button.setEnabled(workspace.active_species is not None)
        if workspace.active_species is not None:
            with QSignalBlocker(self.species_list):
                self.species_list.setCurrentRow(workspace.species.index(workspace.active_species))

    def _populate_change_menu(self, menu: QMenu) -> None:
        active = self._workspace.active_species
        assert active is not None
        menu.addAction("Rename…", lambda: SpeciesDialog(self._workspace, self, active).open())
        for target in (species for species in self._workspace.species if species != active):
            message = f"Merged {active.name} into {target.name}."
            menu.addAction(
                f"Merge into {escape_mnemonics(target.name)}",
                partial(self._apply_change, message, merge_species, active.id, target.id),
            )
        category = PERSON if is_person(active.name, active.scientific_name) else ANIMAL
        message = f"Deleted {active.name}. Its boxes are now “{format_label(category)}”."
        menu.addAction(
            f"Delete {escape_mnemonics(active.name)}",
            partial(self._apply_change, message, delete_species, active.id),
        )

    def _apply_change(self, message: str, edit: Callable[..., None], *species_ids: int) -> None:
        self._workspace.require_species_editable()
        self._workspace.apply_edit(edit, *species_ids)
        self._workspace.job_runner.show_status(f"{message} Undo brings it back.")
