BEGIN TRANSACTION;
CREATE TABLE answers (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, kind TEXT NOT NULL,
    document INTEGER NOT NULL REFERENCES documents, asked TEXT NOT NULL, stretches TEXT NOT NULL,
    spans TEXT NOT NULL, word TEXT, label TEXT, who TEXT NOT NULL, time TEXT NOT NULL,
    replaces INTEGER REFERENCES answers
);
INSERT INTO "answers" VALUES(1,'adad6b5dadce3aa2fa059786f16cf77e97bb7d8796c45501d661ccd4143fd08f','import',0,'[0, 13]','[[0, 8]]','[[4, 7, "PER"]]',NULL,NULL,'','2027-01-02T12:43:04+00:00',NULL);
INSERT INTO "answers" VALUES(2,'a','question',0,'[10, 13]','[[10, 13]]','[[10, 13, "PER"]]',NULL,NULL,'','2027-01-02T12:43:05+00:00',NULL);
INSERT INTO "answers" VALUES(3,'b','question',0,'[10, 13]','[[10, 13]]','[[10, 13, "LOC"]]',NULL,NULL,'','2027-01-02T12:43:05+00:00',2);
INSERT INTO "answers" VALUES(4,'c','word',1,'[3, 6]','[]','[]','Lan','PER','','2027-01-02T12:43:05+00:00',NULL);
INSERT INTO "answers" VALUES(5,'d','edit',1,'[0, 2]','[[0, 2]]','[]',NULL,NULL,'','2027-01-02T12:43:05+00:00',NULL);
INSERT INTO "answers" VALUES(6,'undo 5','undo',1,'[0, 2]','[]','[]',NULL,NULL,'','2027-01-02T12:43:05+00:00',5);
CREATE TABLE documents (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, text TEXT NOT NULL, extra TEXT NOT NULL,
    guesses TEXT NOT NULL
);
INSERT INTO "documents" VALUES(0,'"a"','Ông Nam ở Huế','{}','[]');
INSERT INTO "documents" VALUES(1,'"b"','Bà Lan đi Vinh','{}','[[3, 6, "PER"]]');
CREATE TABLE rules (
    id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL, given INTEGER NOT NULL
);
INSERT INTO "rules" VALUES(1,'LOC: [Vinh]',1);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "settings" VALUES('chosen_preset','"vietnamese"');
CREATE TABLE types (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, since INTEGER NOT NULL);
INSERT INTO "types" VALUES(1,'LOC',0);
INSERT INTO "types" VALUES(2,'PER',0);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('rules',1);
COMMIT;
PRAGMA application_id = 1717925740;
PRAGMA user_version = 1;
