from PySide6.QtWidgets import QApplication

from app.catalogue.tables.deployments import IdentityQuestion
from app.domain.deployments import QuestionReason
from app.workflows.survey.deployment_table import list_deployment_rows


def add_cameras_with_questions(project, survey_builder, camera_count):
    """Add cameras of one name at several sites, with the questions that a scan would store."""
    for index in range(camera_count):
        survey_builder.add_image(station=f"site{index}/cam1")
    with project.catalogue.begin_write() as session:
        session.add_all(
            IdentityQuestion(deployment_id=number, other_id=1, reason=QuestionReason.SAME_NAME.name)
            for number in range(2, camera_count + 1)
        )


def test_question_appears_after_job_and_stays_until_answered(driver, project, survey_builder):
    driver.show_project(project, "Results")
    assert not driver.view.question_banner.isVisible()
    driver.view.workspace.job_runner.start_job(
        "Scanning", lambda _: add_cameras_with_questions(project, survey_builder, 2)
    )
    driver.wait_for_job()
    assert "was kept apart" in driver.get_visible_text()
    driver.show_project(project, "Review")
    driver.click_button("Compare them")
    driver.wait_until_idle()
    assert len(QApplication.activeModalWidget().table.get_selected_deployments()) == 2
    driver.click_button("Same camera")
    driver.press_keys("Esc")
    assert [row.image_count for row in list_deployment_rows(project)] == [2]
    assert not driver.view.question_banner.isVisible()
    driver.press_keys("Ctrl+Z")
    driver.click_button("Different cameras")
    driver.wait_until_idle()
    assert [row.image_count for row in list_deployment_rows(project)] == [1, 1]
    assert not driver.view.question_banner.isVisible()


def test_all_different_answers_every_question_in_one_step(driver, project, survey_builder):
    add_cameras_with_questions(project, survey_builder, 3)
    driver.show_project(project, "Results")
    driver.click_button("Next")
    assert "site2/cam1" in driver.view.question_banner.question_label.text()
    driver.click_button("All different")
    driver.wait_until_idle()
    assert not driver.view.question_banner.isVisible()
    driver.press_keys("Ctrl+Z")
    assert driver.view.question_banner.count_label.text() == "1 of 2"
