-- A state database as release 0.1.0 wrote it, with a queued job. Never change it.
BEGIN TRANSACTION;
CREATE TABLE given (
        session TEXT NOT NULL, agent TEXT NOT NULL, card TEXT NOT NULL, at REAL NOT NULL,
        digest TEXT NOT NULL, PRIMARY KEY (session, agent, card)) WITHOUT ROWID;
INSERT INTO "given" VALUES('dac0c4fc-6217-434a-8165-a2f688856e5c','','mail',1.79889939125749588012e+09,'f8deab836d438b7aa0161b22');
CREATE TABLE jobs (
        id TEXT PRIMARY KEY, project TEXT NOT NULL, account TEXT NOT NULL, state TEXT NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0, not_before REAL NOT NULL DEFAULT 0,
        plan TEXT NOT NULL DEFAULT '', stand_ins TEXT NOT NULL DEFAULT '',
        error TEXT NOT NULL DEFAULT '');
INSERT INTO "jobs" VALUES('2d4525b7820ae187d81e934c','909e5fa297c9e5c1','4d950248afbb4ef439d463f3','queued',0,0.0,'','','');
CREATE TABLE marks (
        project TEXT NOT NULL, card TEXT NOT NULL,
        recalls INTEGER NOT NULL DEFAULT 0, used REAL NOT NULL DEFAULT 0,
        repeats INTEGER NOT NULL DEFAULT 0, doubts INTEGER NOT NULL DEFAULT 0,
        muted INTEGER NOT NULL DEFAULT 0, written TEXT NOT NULL DEFAULT '',
        PRIMARY KEY (project, card)) WITHOUT ROWID;
INSERT INTO "marks" VALUES('909e5fa297c9e5c1','mail',1,1.79889939125745153421e+09,0,0,0,'');
INSERT INTO "marks" VALUES('909e5fa297c9e5c1','muted',0,0.0,0,0,1,'');
CREATE TABLE meta (key TEXT PRIMARY KEY, value);
INSERT INTO "meta" VALUES('salt',X'79B0CC9572C17EEC6B12A436A8FC5D7E');
INSERT INTO "meta" VALUES('first commit of 909e5fa297c9e5c1','4505d24f0cf2aa17617b80c6f3ee773dc3d6103c');
INSERT INTO "meta" VALUES('before PosixPath(''{root}/shop/.claude/settings.json'')',X'7B2265786973746564223A66616C73652C227761735F626C616E6B223A747275652C22626C616E6B73223A7B22223A22227D7D');
INSERT INTO "meta" VALUES('before PosixPath(''{root}/shop/.claude/settings.local.json'')',X'7B2265786973746564223A66616C73652C227761735F626C616E6B223A747275652C22626C616E6B73223A7B22223A22227D7D');
INSERT INTO "meta" VALUES('tidied',1.79889939124843955035e+09);
INSERT INTO "meta" VALUES('reviewed 909e5fa297c9e5c1',1.79889939124999690051e+09);
CREATE TABLE notices (
        project TEXT NOT NULL, topic TEXT NOT NULL, text TEXT NOT NULL,
        PRIMARY KEY (project, topic));
CREATE TABLE projects (
        id TEXT PRIMARY KEY, identity TEXT NOT NULL, root TEXT NOT NULL, token TEXT NOT NULL,
        capture INTEGER NOT NULL DEFAULT 0, paused INTEGER NOT NULL DEFAULT 0);
INSERT INTO "projects" VALUES('909e5fa297c9e5c1','{root}/shop/.git','{root}/shop','11a7ed1c6e0d1600d3250d87767f9100',1,0);
CREATE TABLE prompts (
        project TEXT NOT NULL, session TEXT NOT NULL, at REAL NOT NULL, excerpt TEXT NOT NULL,
        verdicts TEXT NOT NULL);
INSERT INTO "prompts" VALUES('909e5fa297c9e5c1','dac0c4fc-6217-434a-8165-a2f688856e5c',1.79889939125767469403e+09,'what does nightly_job do?','[{"card":"mail","score":0.803,"outcome":"given"},{"card":"muted","score":0.278,"outcome":"below the threshold"}]');
INSERT INTO "prompts" VALUES('909e5fa297c9e5c1','dac0c4fc-6217-434a-8165-a2f688856e5c',1.7988993924767642021e+09,'Remember: the staging database is on port 6543.','[]');
INSERT INTO "prompts" VALUES('909e5fa297c9e5c1','dac0c4fc-6217-434a-8165-a2f688856e5c',1.79889939253370594973e+09,'记住：发票按租户编号，不要用全局序号。','[]');
CREATE TABLE sessions (
        project TEXT NOT NULL, id TEXT NOT NULL, transcript TEXT NOT NULL, root TEXT NOT NULL,
        account TEXT NOT NULL, patterns TEXT NOT NULL, seen REAL NOT NULL,
        pid INTEGER NOT NULL DEFAULT 0, pid_start TEXT NOT NULL DEFAULT '',
        due REAL NOT NULL DEFAULT 0, read_size INTEGER NOT NULL DEFAULT 0,
        outcome TEXT NOT NULL DEFAULT '', branch TEXT NOT NULL DEFAULT '',
        handoff TEXT NOT NULL DEFAULT '', PRIMARY KEY (project, id));
INSERT INTO "sessions" VALUES('909e5fa297c9e5c1','dac0c4fc-6217-434a-8165-a2f688856e5c','{root}/deleted.jsonl','{root}/shop','4d950248afbb4ef439d463f3','[]',1.79889939253397083277e+09,0,'',0.0,2639,'','','');
CREATE TABLE spending (
        day TEXT NOT NULL, project TEXT NOT NULL, input INTEGER NOT NULL, output INTEGER NOT NULL);
CREATE TABLE surveys (root TEXT PRIMARY KEY, project TEXT NOT NULL, survey TEXT NOT NULL);
CREATE TABLE tombstones (project TEXT NOT NULL, hashes TEXT NOT NULL);
CREATE TABLE turns (
        position INTEGER PRIMARY KEY, project TEXT NOT NULL, id TEXT NOT NULL,
        session TEXT NOT NULL, logged REAL NOT NULL, job TEXT, turn TEXT, UNIQUE (project, id));
INSERT INTO "turns" VALUES(1,'909e5fa297c9e5c1','f9bcff6f-2d8d-4b6e-b759-3258c20f2321','dac0c4fc-6217-434a-8165-a2f688856e5c',1.79889939267717027665e+09,'2d4525b7820ae187d81e934c','{"id":"f9bcff6f-2d8d-4b6e-b759-3258c20f2321","kind":"user","text":"what does nightly_job do?","at":"2027-01-02T14:16:31.000Z","cwd":".","branch":"main"}');
INSERT INTO "turns" VALUES(2,'909e5fa297c9e5c1','89f7f3e5-ad4a-4f22-b603-dd19c2063834','dac0c4fc-6217-434a-8165-a2f688856e5c',1.79889939267717027665e+09,'2d4525b7820ae187d81e934c','{"id":"89f7f3e5-ad4a-4f22-b603-dd19c2063834","kind":"assistant","text":"OK.","at":"2027-01-02T14:16:31.000Z","cwd":".","branch":"main"}');
INSERT INTO "turns" VALUES(3,'909e5fa297c9e5c1','07c99e00-40de-4bc6-ba82-fe21fc3fd3f5','dac0c4fc-6217-434a-8165-a2f688856e5c',1.79889939267717027665e+09,'2d4525b7820ae187d81e934c','{"id":"07c99e00-40de-4bc6-ba82-fe21fc3fd3f5","kind":"user","text":"Remember: the staging database is on port 6543.","at":"2027-01-02T14:16:32.000Z","cwd":".","branch":"main"}');
INSERT INTO "turns" VALUES(4,'909e5fa297c9e5c1','61678540-1b1b-4df9-bf0e-c035f98328bf','dac0c4fc-6217-434a-8165-a2f688856e5c',1.79889939267717027665e+09,'2d4525b7820ae187d81e934c','{"id":"61678540-1b1b-4df9-bf0e-c035f98328bf","kind":"assistant","text":"OK.","at":"2027-01-02T14:16:32.000Z","cwd":".","branch":"main"}');
INSERT INTO "turns" VALUES(5,'909e5fa297c9e5c1','2b9b3373-5951-4978-bec5-008fc23185a0','dac0c4fc-6217-434a-8165-a2f688856e5c',1.79889939267717027665e+09,'2d4525b7820ae187d81e934c','{"id":"2b9b3373-5951-4978-bec5-008fc23185a0","kind":"user","text":"记住：发票按租户编号，不要用全局序号。","at":"2027-01-02T14:16:32.000Z","cwd":".","branch":"main"}');
INSERT INTO "turns" VALUES(6,'909e5fa297c9e5c1','a67b6d9b-a5f2-414e-b385-82e9596a08d2','dac0c4fc-6217-434a-8165-a2f688856e5c',1.79889939267717027665e+09,'2d4525b7820ae187d81e934c','{"id":"a67b6d9b-a5f2-414e-b385-82e9596a08d2","kind":"assistant","text":"OK.","at":"2027-01-02T14:16:32.000Z","cwd":".","branch":"main"}');
CREATE INDEX sessions_open ON sessions (pid) WHERE pid > 0;
CREATE INDEX sessions_due ON sessions (due) WHERE due > 0;
CREATE INDEX turns_of_session ON turns (project, session);
CREATE INDEX turns_of_job ON turns (job);
CREATE INDEX marks_muted ON marks (project) WHERE muted;
COMMIT;
PRAGMA user_version = 1;
