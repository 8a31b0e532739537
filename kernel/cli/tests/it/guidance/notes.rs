use std::fs;

use super::{assert_in_order, epochs, go_remote, link, turn, write};
use crate::support::{Project, assert_has};

#[test]
fn what_one_session_notes_the_next_begins_with() {
    for is_remote in [false, true] {
        let project = Project::new();
        if is_remote {
            go_remote(&project);
        }
        let journal = String::from_iter((0..2000).map(|day| format!("entry {day} 日记\n")));
        let notes = [("identity", "I REVIEW"), ("user", "LIKES TABS"), ("journal", &journal)];
        let calls = notes.map(|(name, text)| write(&format!("$AGENT_DIR/{name}.md"), text));
        assert_has(&turn(&project, &[], calls).request.system(), &["journal.md"]);
        assert_eq!(turn(&project, &["--continue"], []).told(), "go\ngo");
        assert_eq!(epochs(&project), 1);

        let next = turn(&project, &[], []);
        let order = ["I REVIEW", "LIKES TABS", "its end]\nentry 1", "entry 1999 日记", "go"];
        assert_in_order(&next.told(), &order);
        assert!(next.told().len() < 5000);
        assert_eq!(turn(&project, &["--continue"], []).count("LIKES TABS"), 1);
    }
}

#[test]
fn notes_stay_in_their_workspace_and_their_folder() {
    let project = Project::new();
    turn(&project, &[], [write("$AGENT_DIR/user.md", "LIKES TABS")]);
    let folder = project.home.join("agent").read_dir().unwrap().next().unwrap().unwrap().path();
    link(&project, folder.join("identity.md"), project.write("other.md", "ELSEWHERE"));
    let here = turn(&project, &[], []);
    assert_eq!(["LIKES TABS", "ELSEWHERE"].map(|text| here.count(text)), [1, 0]);
    here.ran.says(&["skipped", "identity.md"]);
    assert_has(&project.run_alone(&["doctor"]).stdout, &["user.md"]);

    fs::create_dir(project.path("second")).unwrap();
    assert_eq!(turn(&project, &["-C", "second"], []).told(), "go");
}
