use std::collections::{BTreeMap, HashSet};
use std::{env, fs, io};

struct Hit<'a> {
    visitor: &'a str,
    page: &'a str,
}

fn parse(text: &str) -> Vec<Hit<'_>> {
    text.lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(visitor, page)| Hit { visitor, page })
        .collect()
}

fn landing_pages<'a>(hits: &[Hit<'a>]) -> BTreeMap<&'a str, usize> {
    let is_fixed = env::var_os("FIXED").is_some();
    let mut list = Vec::new();
    let mut set = HashSet::new();
    let mut pages = BTreeMap::new();
    for hit in hits {
        if is_fixed {
            if !set.insert(hit.visitor) {
                continue;
            }
        } else if list.contains(&hit.visitor) {
            continue;
        } else {
            list.push(hit.visitor);
        }
        *pages.entry(hit.page).or_default() += 1;
    }
    pages
}

fn main() -> io::Result<()> {
    let text = fs::read_to_string(env::args().nth(1).expect("usage: visitors LOG"))?;
    for (page, count) in landing_pages(&parse(&text)) {
        println!("{count} {page}");
    }
    Ok(())
}
