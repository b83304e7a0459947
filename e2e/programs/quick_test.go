package programs

import (
	"testing"

	"github.com/numinous-sandbox/numinous/e2e/harness"
)

func TestGit(t *testing.T) {
	trial{
		image: harness.Image,
		env: map[string]string{
			"GIT_AUTHOR_NAME": "a", "GIT_AUTHOR_EMAIL": "a@example.com",
			"GIT_COMMITTER_NAME": "a", "GIT_COMMITTER_EMAIL": "a@example.com",
		},
		job: `rm -rf repo clone
git init -q -b main repo && cd repo
for package in json email logging asyncio unittest; do
	cp -r /usr/lib/python3*/$package . && git add . && git commit -qm $package && echo committed $package
done
git checkout -qb side HEAD~2 && git mv json renamed && git commit -qm rename
git rebase -q main && git checkout -q main && git merge -q side
git gc -q && git clone -q --no-local . ../clone`,
		midway: "committed email",
		check: `cd clone
git fsck --strict && git status --porcelain && git log --format=%s | xargs
diff -r renamed /usr/lib/python3*/json && diff -r asyncio /usr/lib/python3*/asyncio`,
		want: "rename unittest asyncio logging email json",
	}.run(t)
}

// Three processes share the WAL's index through a mapped file, and lock ranges of it.
func TestSQLiteInWALMode(t *testing.T) {
	trial{
		image: harness.Image,
		files: []string{"bank.py"},
		setup: "python3 bank.py open",
		job: `python3 bank.py transfer & first=$!
python3 bank.py transfer & second=$!
python3 bank.py audit
wait $first && wait $second`,
		midway: "(?s)(committed.*){100}",
		check: `sqlite3 bank.db 'PRAGMA journal_mode' 'PRAGMA integrity_check' 'SELECT sum(balance) FROM accounts' \
	"SELECT count(*) = $(grep -c committed log) FROM transfers"`,
		want: "wal\nok\n0\n1",
	}.run(t)
}
