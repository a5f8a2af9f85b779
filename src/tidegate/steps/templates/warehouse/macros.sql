CREATE MACRO euros(cents) AS cents * 0.01;
