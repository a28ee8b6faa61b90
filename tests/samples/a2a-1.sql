-- The tables of tasks in format 1, on SQLite, with one task at work. Every release must read this.
CREATE TABLE statechart_a2a_log (
    instance TEXT NOT NULL ,
    version BIGINT NOT NULL,
    event BLOB,
    task BLOB,
    PRIMARY KEY (instance, version)
);
INSERT INTO "statechart_a2a_log" VALUES('t',1,NULL,X'0A01741201631A020801');
INSERT INTO "statechart_a2a_log" VALUES('t',2,X'1A280A01741201631A0E0802120A0A0268692A040A02686922100A0E0A0161120911000000000000F03F',NULL);
INSERT INTO "statechart_a2a_log" VALUES('t',3,X'22100A01741201631A080A016122030A0178',NULL);
INSERT INTO "statechart_a2a_log" VALUES('t',4,X'22120A01741201631A080A016122030A01792001',NULL);
CREATE TABLE statechart_a2a_schema (version INTEGER NOT NULL);
INSERT INTO "statechart_a2a_schema" VALUES(1);
CREATE TABLE statechart_a2a_tasks (
    id TEXT NOT NULL,
    owner TEXT NOT NULL,
    instance TEXT NOT NULL UNIQUE ,
    context TEXT NOT NULL,
    state TEXT NOT NULL,
    stamp TEXT NOT NULL,
    version BIGINT NOT NULL,
    step BIGINT NOT NULL,
    base BIGINT NOT NULL,
    room BIGINT NOT NULL,
    life TEXT NOT NULL,
    PRIMARY KEY (id, owner)
);
INSERT INTO "statechart_a2a_tasks" VALUES('t','"alice"','t','"c"','working','',4,2,1,16314,'3751e87127f24037');
CREATE INDEX statechart_a2a_tasks_in_order ON statechart_a2a_tasks (owner, stamp, id);
CREATE TRIGGER statechart_a2a_deleted AFTER DELETE ON statechart_instances BEGIN
    DELETE FROM statechart_a2a_tasks WHERE instance = OLD.id;
    DELETE FROM statechart_a2a_log WHERE instance = OLD.id;
END;
