from tools.shell.looking import only_looks

LOOKING = r"""
    ls -la && cat *.txt | head -3
    cd src; grep -rn "a\|b$" . 2>/dev/null | sort -rn | uniq -c | wc -l
    find . -name '*.py' -not -path './.git/*'
    rg --pretty -n needle src/*.py
    sed -n '10,20p;/end/p' a.txt
    git status --short; git log --oneline -S'Oil' -5; git --no-pager diff HEAD@{1} -- src/*.py
    git -C sub branch -vv; git branch --list 'w-*'; git branch --contains abc; git tag -l 'v*'; git stash list
    git branch -a --merged; git branch --sort -committerdate --format='%(refname)'; git tag --points-at HEAD
    git remote -v; git config --get user.name; git worktree list; git reflog -5; git describe --tags
    printf '%s\n' a; test -f a && date +%F; cat /proc/cpuinfo
"""
NOT_LOOKING = r"""
    ls; touch a
    cat a | tee b
    ./ls
    env ls
    find . -delete
    find . -exec cat {} +
    find . -fprintf a %p
    find . -{delete,print}
    find *
    sort -uo a b
    sort --out=a b
    sort --compress-program=gzip a
    uniq a b
    uniq a*
    rg --pre cat a
    rg -iz a
    tree -o a
    file -C
    date -s tomorrow
    sed -i 1p a
    sed -n 1p a -i
    sed -n '1w b' a
    sed '/a' -i 'b/p'
    sed 1e a
    printf -v PATH .
    printf -- %n PATH
    test -v a
    git commit
    git -c core.pager=less log
    git diff --output=a
    git log --ext-diff
    git grep -Oless a
    git grep --open=less a
    git diff *
    git branch new
    git branch -D old
    git branch --sort a*
    git branch -v new
    git branch --format -l new
    git branch --format --format -D --format --format main
    git tag --format --sort v1
    git tag v1
    git stash
    git stash show --output=a
    git reflog expire --all
    git config user.name Me
    git remote add a b
    git describe --dirty
    cat /proc/self/status
"""


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def test_everyday_commands_only_look():
    assert [command for command in lines(LOOKING) if not only_looks(command)] == []


def test_what_writes_or_runs_code_never_does():
    assert [command for command in lines(NOT_LOOKING) if only_looks(command)] == []
