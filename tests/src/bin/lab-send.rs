//! Sends the traffic that its argument describes. Prints a line as it starts, then its report.

use std::error::Error;

use ibmcast_lab::Traffic;

fn main() -> Result<(), Box<dyn Error>> {
    let description = std::env::args().nth(1).ok_or("the lab's harness starts this program")?;
    let traffic: Traffic = serde_json::from_str(&description)?;
    let report = traffic.run(|| println!("started"))?;
    println!("{}", serde_json::to_string(&report)?);
    Ok(())
}
