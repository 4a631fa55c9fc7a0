//! Examples of what is masked and of what is left alone.

use super::TextKind::{CommandLine, Message};

/// Checks that exactly the parts of `marked` between « and » are masked, and that masking again changes nothing.
fn check(kind: super::TextKind, marked: &str) {
    let text = marked.replace(['«', '»'], "");
    let parts = marked
        .split('«')
        .map(|part| part.split_once('»').map_or(part.to_owned(), |(_, rest)| format!("***{rest}")));
    let expected: String = parts.collect();
    assert_eq!(kind.masked(&text), expected);
    assert_eq!(kind.masked(&expected), expected, "masking twice changes it");
    let mut in_place = text.into_bytes();
    kind.mask_in_place(&mut in_place);
    assert_eq!(kind.masked_bytes(&in_place), expected.as_bytes(), "a cut would read otherwise");
}

#[test]
fn credentials_among_arguments_are_masked() {
    for line in [
        "job.sh --password=«hunter2» --token «abc» -v",
        "env PGPASSWORD=«x» AWS_SECRET_ACCESS_KEY=«a/b+c» psql",
        "java -Ddb.password=«pw» -Dapi.key=«0123456789» -jar a.jar",
        "psql postgres://«me:s/e?t»@db/shop",
        "curl https://«me:pw»@host:8080/a?«sig=1&b=2» -o out",
        "curl -u «me:pw» -H Authorization: «Bearer abc.def» https://host/",
        "curl -H \"X-Api-Key: «a b»\" -H 'Cookie: «a=1; b=2»' host",
        "curl\0-H\0Authorization: «Basic dXNlcg==»\0-d\0{\"password\": \"«a b»\"}\0",
        "app\0--password=«two words»\0--secret\0«two more»\0file\0",
        "sh\0-c\0app --password=«pw» file\0",
        "/usr/bin/mysql -uroot -p«pw» shop",
        "sshpass -p «pw» ssh host",
        "curl -fsSLu «me:pw» --user=«me:pw» --cookie «sid=1» --oauth2-bearer «abc» host",
        "env SECRET_KEY_BASE=«abc» DB_PASSWORD_PROD=«abc» API_TOKEN_2=«abc» rails",
        "aws configure set aws_secret_access_key «abc»",
        "sqlplus scott/«tiger»@db",
        "smbclient //host/share -U me%«pw»",
        r#""C:\bin\curl.exe" "-u" "«me:pw»""#,
        "SQLCMD.EXE -P «pw»",
        "redis-cli -a «pw» get k",
        "docker login -u me -p «pw» registry",
        "app root:«pw»@tcp(db)/shop",
        "gh auth ghp_«0123456789abcdefghij»",
        "app.exe /password:«pw» \"Server=db;Pwd=«pw;»\"",
    ] {
        check(CommandLine, line);
    }
}

#[test]
fn ordinary_arguments_stay() {
    for line in [
        "sort --key=2 -u data",
        "cc1 -fprofile-use --param max-tokens=5 -o a.o",
        "psql --no-password shop --password-file=/run/pw",
        "mysql -p shop",
        "mkdir -p build/out",
        "gcc -c login.c -o mysql_test -pthread -pipe",
        "server --token-ttl=60 --secret-name db",
        "env PWD=/home/me ffmpeg -pass 1",
        "git clone git@host:me/repo.git",
        "docker run app:1.2@sha256:0123",
        "curl http://host:8080/@me",
    ] {
        check(CommandLine, line);
    }
}

#[test]
fn a_message_loses_only_what_is_surely_a_credential() {
    for message in [
        "B|42|GET /pay?token=«abc»&page=2",
        "S|42|connect redis://«:pw»@cache|7",
        "{\"apiKey\":\"«abc»\",\"page\":2}",
        "cache get key=user-profile-17",
        "relayout token=android.os.BinderProxy@1f2e",
        "lexer::Token::next",
        "refreshToken: start",
        "loadCookie: disk",
        "accessToken: «a1b2c3»",
        "Authorization: «OAuth abc»",
        "GET /a?sig=«abc»&key=«1»&access_token=«12345678»&page=2",
        "token=«ab@cd» Pwd=«abc» password = «abc»",
        "S|200|GET \"cookie: «a»|7",
        "B|200|login password=\"«abc»\nnext",
    ] {
        check(Message, message);
    }
}
